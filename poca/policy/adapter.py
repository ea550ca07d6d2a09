"""The LoRA on a generator's network, its moving average, and its file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from common.errors import InputError, require
from common.io.files import FORMAT, check_format
from common.io.weights import write_tensors
from poca.config import LoraConfig
from poca.policy.lora_layers import LoraLayers

ADAPTER_FILE = "pytorch_lora_weights.safetensors"
LATEST_ADAPTER, BEST_ADAPTER = "lora", "best"  # folders in a run


class Adapter:
    def __init__(
        self, network: Any, config: LoraConfig, targets: list[str], component: str
    ) -> None:
        import peft

        names = [f".{name}" for name, _ in network.named_modules()]
        idle = [t for t in targets if not any(name.endswith(f".{t}") for name in names)]
        require(not idle, f"the LoRA targets {', '.join(idle)} match no layer")
        self.network, self.prefix = network, f"{component}." if component else ""
        self.config = peft.LoraConfig(
            r=config.rank,
            lora_alpha=config.alpha,
            target_modules=targets,
            init_lora_weights="gaussian" if config.gaussian else True,
        )
        network.add_adapter(self.config)
        self.layers = LoraLayers(network)
        # Named as diffusers names them in a file.
        self.weights: dict[str, Tensor] = {
            self.prefix + name.replace(".default.", "."): parameter
            for name, parameter in network.named_parameters()
            if parameter.requires_grad
        }
        for weight in self.weights.values():
            weight.data = weight.data.float()  # bf16 would round small updates away
        self.average: dict[str, Tensor] = {}

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        """The average starts at the weights of the first call."""
        for name, weight in self.weights.items():
            average = self.average.get(name, weight).to(weight.device)
            self.average[name] = torch.lerp(weight, average, decay)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Use the moving average, if there is one."""
        trained = self.state() if self.average else {}
        self._assign(self.average)
        try:
            yield
        finally:
            self._assign(trained)

    @contextmanager
    def disabled(self) -> Iterator[None]:
        self.network.disable_adapters()
        try:
            yield
        finally:
            self.network.enable_adapters()

    def state(self) -> dict[str, Tensor]:
        return _on_cpu(self.weights)

    def load_state(self, state: dict[str, Tensor], source: Path) -> None:
        ours, theirs = ({k: v.shape for k, v in s.items()} for s in (self.weights, state))
        require(ours == theirs, f"{source} holds an adapter for another model or LoRA rank")
        self._assign(state)

    @torch.no_grad()
    def _assign(self, state: dict[str, Tensor]) -> None:
        for name, value in state.items():
            self.weights[name].copy_(value)

    def save(self, folder: Path) -> None:
        """With the config, as diffusers does: without it, alpha is taken to equal the rank."""
        config = {self.prefix + key: value for key, value in self.config.to_dict().items()}
        metadata = {"format": "pt", "poca_format": str(FORMAT)}
        metadata["lora_adapter_metadata"] = json.dumps(config, default=sorted)
        write_tensors(folder / ADAPTER_FILE, _on_cpu(self.average or self.weights), metadata)


def read_adapter(folder: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata."""
    path = folder / ADAPTER_FILE
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (OSError, SafetensorError):
        raise InputError(f"{path} is missing or damaged") from None
    check_format(metadata.get("poca_format"), path)
    return load_file(path), metadata


def _on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    packed = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=packed) for k, v in tensors.items()}
