"""Reading weights strictly. The libraries only warn of missing or unused tensors."""

import pickle
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from common.errors import InputError, require
from common.io.files import replacing

LISTED_TENSORS = 5


def check_tensors(source: object, missing: Collection[str], unused: Collection[str]) -> None:
    for fault, names in [("lacks", missing), ("has unused", unused)]:
        listed = ", ".join(sorted(names)[:LISTED_TENSORS])
        require(not names, f"{source} {fault} tensors, {len(names)} in all: {listed}")


def load_state(module: nn.Module, state: Mapping[str, Tensor], source: object) -> Any:
    try:
        missing, unused = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"{source} has tensors of other shapes: {str(error)[:400]}") from None
    check_tensors(source, missing, unused)
    return module.eval().requires_grad_(False)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """From safetensors, or from a PyTorch file without running any code in it."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"cannot read {path} as plain tensors: {error}") from None
    return state.get("state_dict", state)


def write_tensors(
    path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Not `save_file`, which makes the file private and hides the cause of a failed write."""
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, metadata))
