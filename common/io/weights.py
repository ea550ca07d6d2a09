"""Reading weights strictly. The libraries only warn of missing or unused tensors."""

import json
import pickle
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from common.errors import InputError, require
from common.io.files import check_format, replacing

LISTED_TENSORS = 5
WRAPPER = "module."  # starts every name of a network that was saved from inside DataParallel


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
    state = _read(path)
    if all(name.startswith(WRAPPER) for name in state):
        return {name.removeprefix(WRAPPER): tensor for name, tensor in state.items()}
    return state


def is_wrapped(path: Path) -> bool:
    return all(name.startswith(WRAPPER) for name in _read(path, names_only=True))


def _read(path: Path, names_only: bool = False) -> Any:
    try:
        if path.suffix == ".safetensors":
            return safe_open(path, "pt").keys() if names_only else load_file(path)
        state = torch.load(path, map_location="meta" if names_only else "cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"cannot read {path} as plain tensors: {error}") from None
    return state.get("state_dict", state)


def weights_file(given: str | Path | None, shipped: Path, setting: str) -> Path:
    """From a weights file or a training run's folder. By default, the shipped one."""
    path = Path(given or shipped)
    path = path / shipped.name if path.is_dir() else path
    require(path.is_file(), f"{setting}: {path} does not exist")
    return path


def read_header(path: Path, key: str, kind: str) -> dict[str, Any]:
    """What one of our networks stored about itself under `key`, in a format that we read."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[key])
    except (OSError, SafetensorError, KeyError):
        raise InputError(f"{path} is not {kind}'s weights") from None
    check_format(header["format"], path)
    return header


def write_tensors(
    path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Not `save_file`, which makes the file private and hides the cause of a failed write."""
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, metadata))
