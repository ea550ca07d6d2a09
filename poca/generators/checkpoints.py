"""Reading the parts of a diffusers pipeline's folder, as such folders are published."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from common.errors import InputError, require
from common.io.files import read_text
from common.io.weights import WRAPPER, check_tensors, is_wrapped, read_tensors, write_tensors

_WEIGHTS = re.compile(
    r"(?:(?:diffusion_)?pytorch_)?model(?:\.(?P<variant>\w+))?(?:-\d+-of-\d+)?"
    r"(?:\.(?P<old_variant>\w+))?\.(?P<format>safetensors|bin)"
)
_VARIANTS = [None, "fp32", "bf16", "fp16"]  # the first one that a folder has is read


def weight_files(folder: Path) -> tuple[str | None, list[Path]]:
    """The variant to read, and its files."""
    names = [name for path in sorted(folder.glob("*")) if (name := _WEIGHTS.fullmatch(path.name))]
    for variant in _VARIANTS:
        for suffix in ("safetensors", "bin"):
            if chosen := [
                folder / name[0]
                for name in names
                if (name["variant"] or name["old_variant"], name["format"]) == (variant, suffix)
            ]:
                return variant, chosen
    return None, []


def part_files(folder: Path) -> list[Path]:
    """Those that decide what the part in `folder` does."""
    if weights := weight_files(folder)[1]:
        return [folder / "config.json", *weights]
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def load_model(
    kind: Any, folder: Path, dtype: torch.dtype, device: torch.device | None = None, **options: Any
) -> Any:
    """A diffusers or transformers model. With a `device`, main memory never holds all of it."""
    variant, files = weight_files(folder)
    options |= {"dtype": dtype, "variant": variant, "output_loading_info": True}
    options["use_safetensors"] = all(path.suffix == ".safetensors" for path in files)
    try:
        with _unwrapped(folder, files) as source:
            model, report = kind.from_pretrained(source, device_map=device, **options)
    except (OSError, ValueError, RuntimeError) as error:
        if device and isinstance(error, NotImplementedError):  # a missing tensor cannot be moved
            load_model(kind, folder, dtype)  # this names it
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise InputError(f"cannot load {folder}: {error}") from None
    check_tensors(folder, report["missing_keys"], report["unexpected_keys"])
    return model.eval().requires_grad_(False)


@contextmanager
def _unwrapped(folder: Path, files: list[Path]) -> Iterator[Path]:
    """The folder, or a copy whose tensors have the names that the libraries expect."""
    if not files or not is_wrapped(files[0]):
        yield folder
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for path in folder.glob("*.json"):
            Path(scratch, path.name).write_text(read_text(path).replace(f'"{WRAPPER}', '"'))
        for path in files:
            if path.suffix == ".safetensors":
                write_tensors(Path(scratch, path.name), read_tensors(path), {"format": "pt"})
            else:
                torch.save(read_tensors(path), Path(scratch, path.name))
        yield Path(scratch)


def read_index(folder: Path, pipeline: str) -> dict[str, Any]:
    """model_index.json: a library and a class for each part, beside the pipeline's settings."""
    path = folder / "model_index.json"
    try:
        index = dict(json.loads(read_text(path)))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    found = index.get("_class_name")
    require(found == pipeline, f"{folder} holds a {found}, not a {pipeline}")
    return {name: entry for name, entry in index.items() if not name.startswith("_")}


def part_class(entry: list[str]) -> Any:
    """Ask only for the parts that are used: others may name classes that no longer exist."""
    library, name = entry
    kind = library in ("diffusers", "transformers") and getattr(import_module(library), name, None)
    require(kind, f"model_index.json names {library}.{name}, which cannot be loaded")
    return kind
