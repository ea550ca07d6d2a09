"""A generator with a LoRA: drawing pictures, and replaying the steps that drew them."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from common.errors import InputError, require
from common.files import FORMAT, check_format, replacing
from common.prompts import Prompt
from common.seeds import seed_for
from poca.config import LoraConfig
from poca.generators import Conditions, Generator
from poca.samplers import Sampler

ADAPTER_FILE = "pytorch_lora_weights.safetensors"
LATEST_ADAPTER, BEST_ADAPTER = "lora", "best"  # folders in a run


class Request(NamedTuple):
    """One picture to draw. Its noise depends on its seeds alone, not on its batch or rank."""

    prompt: Prompt
    start_seed: int
    path_seed: int = 0


class NoisyStep(NamedTuple):
    latents: Tensor
    next_latents: Tensor
    log_prob: Tensor


@dataclass
class Trajectory:
    prompt: Prompt
    image: Tensor
    noisy_steps: dict[int, NoisyStep]


class Policy(nn.Module):
    def __init__(
        self,
        generator: Generator,
        sampler: Sampler,
        lora: LoraConfig,
        steps: int,
        seed: int,
        bf16: bool = False,
    ) -> None:
        import peft

        super().__init__()
        self.generator, self.sampler, self.bf16 = generator, sampler, bf16
        self.schedule = generator.schedule(steps)
        self.network = generator.load().eval().requires_grad_(False)
        self.lora = peft.LoraConfig(
            r=lora.rank, lora_alpha=lora.alpha, target_modules=generator.lora_targets()
        )
        torch.manual_seed(seed_for(seed, "lora"))
        self.network.add_adapter(self.lora)

    @torch.no_grad()
    def draw(self, requests: Sequence[Request], noisy: Collection[int] = ()) -> list[Trajectory]:
        """Denoise, with fresh noise at the steps in `noisy`."""
        # Until noise is added, requests with one prompt and starting point are one computation.
        starts = list(dict.fromkeys(request[:2] for request in requests))
        spread: list[int] | None = [starts.index(request[:2]) for request in requests]
        conditions = self._encode([prompt for prompt, _ in starts])
        latents = self._noise([seed for _, seed in starts])
        steps = {}
        for index in range(len(self.schedule) - 1):
            prediction, noise = self._predict(latents, index, conditions), None
            if index in noisy:
                noise = self._noise([seed_for(request.path_seed, index) for request in requests])
                if spread:
                    conditions = {name: rows[spread] for name, rows in conditions.items()}
                    latents, prediction, spread = latents[spread], prediction[spread], None
            moved, log_prob = self.sampler.step(latents, prediction, self.schedule, index, noise)
            if log_prob is not None:
                steps[index] = latents, moved, log_prob
            latents = moved
        images = self.generator.decode(latents)[spread or slice(None)]
        return [
            Trajectory(
                request.prompt,
                images[row],
                {index: NoisyStep(*(part[row] for part in step)) for index, step in steps.items()},
            )
            for row, request in enumerate(requests)
        ]

    def pictures(self, requests: Sequence[Request]) -> Tensor:
        return torch.stack([trajectory.image for trajectory in self.draw(requests)])

    def replay(
        self, trajectories: Sequence[Trajectory], index: int, with_drift: bool
    ) -> tuple[Tensor, Tensor]:
        """Now against then, for step `index`: log-ratios [N], and drift [N] from the base model."""
        steps = [trajectory.noisy_steps[index] for trajectory in trajectories]
        latents, taken, old_log_prob = map(torch.stack, zip(*steps, strict=True))
        conditions = self._encode([trajectory.prompt for trajectory in trajectories])
        drift = torch.zeros_like(old_log_prob)
        if with_drift:
            with torch.no_grad(), self.base_model():
                reference = self._predict(latents, index, conditions)
        prediction = self._predict(latents, index, conditions)
        if with_drift:
            drift = (prediction - reference).square().flatten(1).mean(1)
        _, log_prob = self.sampler.step(latents, prediction, self.schedule, index, taken=taken)
        assert log_prob is not None
        return log_prob - old_log_prob, drift

    @contextmanager
    def base_model(self) -> Iterator[None]:
        self.network.disable_adapters()
        try:
            yield
        finally:
            self.network.enable_adapters()

    def _encode(self, prompts: Sequence[Prompt]) -> Conditions:
        conditions = self.generator.encode(prompts)
        return {name: rows.to(self.network.device) for name, rows in conditions.items()}

    def _noise(self, seeds: Sequence[int]) -> Tensor:
        shape = self.generator.latent_shape()
        rows = [torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        return torch.stack(rows).to(self.network.device)

    def _predict(self, latents: Tensor, index: int, conditions: Conditions) -> Tensor:
        sigma = self.schedule[index].to(latents.device).expand(len(latents))
        # Set here, not by the trainer, so that callbacks sample as training does and rewards
        # stay in fp32. A cached cast would outlive an optimiser step.
        with torch.autocast(latents.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            return self.generator.predict(latents, sigma, conditions).float()

    def adapter_state(self) -> dict[str, Tensor]:
        from peft import get_peft_model_state_dict

        return {k: v.cpu().contiguous() for k, v in get_peft_model_state_dict(self.network).items()}

    def load_adapter_state(self, state: dict[str, Tensor], source: Path) -> None:
        from peft import set_peft_model_state_dict

        ours, theirs = ({k: v.shape for k, v in s.items()} for s in (self.adapter_state(), state))
        require(ours == theirs, f"{source} holds an adapter for another model or LoRA rank")
        set_peft_model_state_dict(self.network, state)

    def save_adapter(self, folder: Path) -> None:
        """With the config, as diffusers does: without it, alpha is taken to equal the rank."""
        config = json.dumps(self.lora.to_dict(), default=sorted)
        metadata = {"format": "pt", "lora_adapter_metadata": config, "poca_format": str(FORMAT)}
        with replacing(folder / ADAPTER_FILE) as partial:
            save_file(self.adapter_state(), partial, metadata)

    def load_adapter(self, folder: Path) -> None:
        path = folder / ADAPTER_FILE
        try:
            with safe_open(path, "pt") as file:
                check_format((file.metadata() or {}).get("poca_format"), path)
        except (OSError, SafetensorError):
            raise InputError(f"{path} is missing or damaged") from None
        self.load_adapter_state(load_file(path), path)
