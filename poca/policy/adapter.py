"""The LoRA on a generator's network, its moving average, and its file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from common.errors import InputError, require
from common.io.files import FORMAT, check_format
from common.io.weights import write_tensors
from poca.config import LoraConfig
from poca.policy.lora_files import ADAPTER_FILE, LORA_CONFIG, Factors
from poca.policy.lora_layers import LoraLayers

LATEST_ADAPTER, BEST_ADAPTER, START_ADAPTER = "lora", "best", "start"  # folders in a run
STEP, BASE = "poca_step", "poca_base"  # in a file's metadata


class Adapter:
    """With `start`, it takes those layers and that rank too, and begins as that change."""

    def __init__(
        self,
        network: Any,
        config: LoraConfig,
        targets: list[str],
        component: str,
        start: Mapping[str, Factors],
        device: torch.device,
    ) -> None:
        import peft

        names = [f".{name}" for name, _ in network.named_modules()]
        idle = [t for t in targets if not any(name.endswith(f".{t}") for name in names)]
        require(not idle, f"the LoRA targets {', '.join(idle)} match no layer")
        ends = tuple(f".{target}" for target in targets)
        rank = max([config.rank, *(len(factors.down) for factors in start.values())])
        self.prefix = f"{component}." if component else ""
        self.config = peft.LoraConfig(
            r=rank,
            lora_alpha=config.alpha * (rank / config.rank),
            target_modules=[*targets, *(name for name in start if not f".{name}".endswith(ends))],
            init_lora_weights="gaussian" if config.gaussian else True,
        )
        network.add_adapter(self.config)
        self.layers = LoraLayers(network)
        # Named as diffusers names them in a file.
        self.weights: dict[str, nn.Parameter] = {
            self.prefix + name.replace(".default.", "."): parameter
            for name, parameter in network.named_parameters()
            if parameter.requires_grad
        }
        for weight in self.weights.values():
            weight.data = weight.data.to(
                device, torch.float32
            )  # bf16 would round small updates away
        for name, factors in start.items():
            self._begin_with(self.layers.by_name[name], factors)
        self.average: dict[str, Tensor] = {}
        self._start = {k: v.detach().clone() for k, v in self.weights.items()} if start else {}

    @torch.no_grad()
    def _begin_with(self, layer: Any, factors: Factors) -> None:
        """Spare ranks keep their fresh values, which change nothing yet."""
        down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
        rank, ratio = len(factors.down), factors.scale / layer.scaling["default"]
        down[:rank] = factors.down.view_as(down[:rank])
        up[:, :rank] = factors.up.float().view_as(up[:, :rank]) * ratio

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        """The average starts at the weights of the first call."""
        for name, weight in self.weights.items():
            average = self.average.get(name, weight).to(weight.device)
            self.average[name] = torch.lerp(weight, average, decay)

    def averaged(self) -> AbstractContextManager[None]:
        """Use the moving average, if there is one."""
        return self._using(self.average)

    def as_at_the_start(self) -> AbstractContextManager[None]:
        """The base model, or the adapter that the run started from."""
        ups = {name: weight for name, weight in self.weights.items() if ".lora_B." in name}
        kinds = {(weight.shape, weight.stride()): weight for weight in ups.values()}
        zeros = {kind: torch.zeros_like(weight) for kind, weight in kinds.items()}
        return self._using(self._start or {k: zeros[v.shape, v.stride()] for k, v in ups.items()})

    @contextmanager
    def _using(self, values: Mapping[str, Tensor]) -> Iterator[None]:
        """Nothing is copied, and a compiled block sees the same layers."""
        own = {name: self.weights[name].data for name in values}
        for name, value in values.items():
            weight = self.weights[name]
            fits = (value.device, value.stride()) == (weight.device, weight.stride())
            weight.data = value if fits else torch.empty_like(own[name]).copy_(value)
        try:
            yield
        finally:
            for name, value in own.items():
                self.weights[name].data = value

    def state(self) -> dict[str, Tensor]:
        return _on_cpu(self.weights)

    @torch.no_grad()
    def load_state(self, state: dict[str, Tensor], source: Path) -> None:
        ours, theirs = ({k: v.shape for k, v in s.items()} for s in (self.weights, state))
        require(ours == theirs, f"{source} holds an adapter for another model or LoRA rank")
        for name, value in state.items():
            self.weights[name].copy_(value)

    def save(self, folder: Path, notes: Mapping[str, str] | None = None) -> None:
        """With the config, as diffusers does: without it, alpha is taken to equal the rank."""
        config = {self.prefix + key: value for key, value in self.config.to_dict().items()}
        metadata = {"format": "pt", "poca_format": str(FORMAT), **(notes or {})}
        metadata[LORA_CONFIG] = json.dumps(config, default=sorted)
        write_tensors(folder / ADAPTER_FILE, _on_cpu(self.average or self.weights), metadata)


def kept_adapter(step: int) -> str:
    return f"adapters/step-{step:06}"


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


def is_untrained(folder: Path) -> bool:
    tensors, metadata = read_adapter(folder)
    ups = (tensor for name, tensor in tensors.items() if ".lora_B." in name)
    return metadata.get(STEP) == "0" or not any(up.any() for up in ups)


def _on_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    packed = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=packed) for k, v in tensors.items()}
