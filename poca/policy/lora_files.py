"""A LoRA as diffusers, PEFT, ComfyUI or Kohya's scripts store one."""

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import safe_open
from torch import Tensor, nn

from common.errors import InputError, require
from common.io.files import read_text
from common.io.weights import LISTED_TENSORS, read_tensors

ADAPTER_FILE = "pytorch_lora_weights.safetensors"
LORA_CONFIG = "lora_adapter_metadata"  # where diffusers keeps PEFT's config in that file
_IN_A_FOLDER = (
    f"lora/{ADAPTER_FILE}",
    ADAPTER_FILE,
    "adapter_model.safetensors",
    "pytorch_lora_weights.bin",
    "adapter_model.bin",
)
_KEY = re.compile(
    r"(?P<layer>.+?)[._](?:(?:lora[._]|lora_linear_layer\.)"
    r"(?P<half>A|B|down|up)(?:\.\w+)?\.weight|alpha)"
)
_OWNER = re.compile(
    r"^(base_model\.model\.|(model\.)?diffusion_model\.|(transformer|unet)\."
    r"|lora_(unet|transformer)_+|lycoris_)+"
)


class Factors(NamedTuple):
    """A layer's weight changes by scale · up · down."""

    down: Tensor
    up: Tensor
    scale: float


@dataclass
class LoraFile:
    path: Path
    tensors: dict[str, Tensor]
    settings: dict[str, Any]  # PEFT's, if they were stored

    @classmethod
    def read(cls, source: Path) -> "LoraFile":
        """From a run, a folder or a file. This needs no model."""
        found = lora_files_at(source)
        require(found, f"{source} is no LoRA file, and no run or folder that holds one")
        path, tensors = found[0], read_tensors(found[0])
        others = [key for key in tensors if not _KEY.fullmatch(key)]
        require(tensors and not others, f"{path} is no plain LoRA: it has {_listed(others)}")
        text = None
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                text = (file.metadata() or {}).get(LORA_CONFIG)
        if not text and path.stem == "adapter_model":
            text = read_text(path.with_name("adapter_config.json"))
        try:
            settings = {_OWNER.sub("", key): v for key, v in json.loads(text or "{}").items()}
        except (ValueError, AttributeError):
            raise InputError(f"{path}: its config is not valid JSON") from None
        return cls(path, tensors, settings)

    def factors_for(self, network: nn.Module, pipeline: str | None) -> dict[str, Factors]:
        """By the names of the network's layers. Every tensor must find its place."""
        layers = {n: x for n, x in network.named_modules() if isinstance(x, nn.Linear | nn.Conv2d)}
        names = {name.replace(".", "_"): name for name in layers}  # Kohya's names have no dots
        parts = _by_layer(self.tensors)
        if pipeline and not parts.keys() <= names.keys():
            parts = _by_layer(_in_diffusers_names(self.tensors, pipeline, network)) or parts
        strays = [key for key in parts if key not in names]
        require(not strays, f"{self.path} adapts layers that this network lacks: {_listed(strays)}")
        return {names[k]: self._factors(names[k], layers[names[k]], x) for k, x in parts.items()}

    def _factors(self, name: str, layer: Any, part: dict[str, Tensor]) -> Factors:
        from peft.utils.other import get_pattern_key

        require({"down", "up"} <= part.keys(), f"{self.path} has only half of {name}")
        down, up, rank = part["down"], part["up"], len(part["down"])
        is_linear = isinstance(layer, nn.Linear)
        rows = layer.out_features if is_linear else layer.out_channels
        columns = layer.in_features if is_linear else layer.weight[0].numel()
        require(
            (down.numel(), len(up), up.numel()) == (rank * columns, rows, rows * rank),
            f"{self.path} is for another model: {name} has another shape",
        )
        patterns = self.settings.get("alpha_pattern") or {}
        alpha = patterns.get(get_pattern_key(patterns, name), self.settings.get("lora_alpha", rank))
        divisor = math.sqrt(rank) if self.settings.get("use_rslora") else rank
        return Factors(down, up, float(part.get("alpha", alpha)) / divisor)


def lora_files_at(source: Path) -> list[Path]:
    return [path for path in (source, *(source / n for n in _IN_A_FOLDER)) if path.is_file()]


def _by_layer(tensors: dict[str, Any]) -> dict[str, dict[str, Any]]:
    parts: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, tensor in tensors.items():
        match = _KEY.fullmatch(key)
        layer, half = (match["layer"], match["half"] or "alpha") if match else (key, "")
        layer = _OWNER.sub("", layer).replace(".processor.", ".").replace(".", "_")
        layer = re.sub("to_out$", "to_out_0", layer)  # as early diffusers named it
        parts[layer][{"A": "down", "B": "up"}.get(half, half)] = tensor
    return parts


def _in_diffusers_names(tensors: dict[str, Tensor], pipeline: str, network: Any) -> dict[str, Any]:
    """ComfyUI names some models' layers as their authors did, and may join query, key and value."""
    import diffusers

    convert = getattr(getattr(diffusers, pipeline), "lora_state_dict", None)
    try:
        result = convert and convert(dict(tensors), unet_config=network.config)
    except (ValueError, KeyError, IndexError):
        return {}  # it is for another model
    state, alphas, *_ = result if isinstance(result, tuple) else (result or {}, None)
    return state | {
        re.sub(r"\.(down\.)?weight\.alpha$", ".alpha", k).replace("_lora.", "."): v
        for k, v in (alphas or {}).items()
    }


def _listed(names: list[str]) -> str:
    return ", ".join(sorted(names)[:LISTED_TENSORS]) or "no tensors"
