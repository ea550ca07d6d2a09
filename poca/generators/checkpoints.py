"""Reading the parts of a diffusers pipeline's folder."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from common.errors import InputError, require
from common.io.files import read_text
from common.io.weights import check_tensors


def load_model(kind: Any, folder: Path, dtype: torch.dtype) -> Any:
    """A diffusers or transformers model."""
    try:
        model, report = kind.from_pretrained(folder, torch_dtype=dtype, output_loading_info=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot load {folder}: {error}") from None
    check_tensors(folder, report["missing_keys"], report["unexpected_keys"])
    return model.eval().requires_grad_(False)


def pipeline_parts(folder: Path, pipeline: str) -> dict[str, Any]:
    """The class of each part that the folder's model_index.json lists."""
    index = json.loads(read_text(folder / "model_index.json"))
    found = index.get("_class_name")
    require(found == pipeline, f"{folder} holds a {found}, not a {pipeline}")
    parts = {name: entry for name, entry in index.items() if isinstance(entry, list)}
    return {
        name: getattr(import_module(library), kind)
        if library in ("diffusers", "transformers")
        else None
        for name, (library, kind) in parts.items()
    }
