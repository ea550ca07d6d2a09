"""A generator with a LoRA: drawing pictures, and replaying the steps that drew them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from common.errors import require
from common.prompts import Prompt
from common.seeds import seed_for
from poca.adapter import Adapter
from poca.config import PolicyConfig
from poca.generators import Conditions, Generator, Loading
from poca.objectives import Step
from poca.samplers import Sampler


class Request(NamedTuple):
    """One picture to draw. Its noise depends on its seeds alone, not on its batch or rank."""

    prompt: Prompt
    start_seed: int
    path_seed: int = 0


class Denoising(NamedTuple):
    schedule: Tensor
    guidance: float


@dataclass
class Trajectory:
    prompt: Prompt
    image: Tensor
    steps: dict[int, Step]  # those that train


class Policy(nn.Module):
    def __init__(
        self, generator: Generator, sampler: Sampler, config: PolicyConfig, loading: Loading
    ) -> None:
        super().__init__()
        self.generator, self.sampler, self.loading = generator, sampler, loading
        self.network = generator.load(loading).eval().requires_grad_(False)
        torch.manual_seed(seed_for(config.seed, "lora"))
        targets = config.lora.targets or generator.lora_targets()
        self.adapter = Adapter(self.network, config.lora, targets, generator.component)
        if config.gradient_checkpointing:
            supported = self.network._supports_gradient_checkpointing
            require(supported, "gradient_checkpointing: this generator has none")
            self.network.enable_gradient_checkpointing()
        rollout, evaluation = config.rollout, config.evaluation
        self.rollout = Denoising(generator.schedule(rollout.steps), rollout.guidance)
        self.evaluation = Denoising(
            generator.schedule(evaluation.steps or rollout.steps),
            evaluation.guidance or rollout.guidance,
        )

    def pictures(self, requests: Sequence[Request], denoising: Denoising) -> Tensor:
        return self._decode(self._denoise(requests, denoising)[0])

    @torch.no_grad()
    def draw(
        self, requests: Sequence[Request], trained: Collection[int], renoise: bool = False
    ) -> list[Trajectory]:
        """Roll out, keeping what an update needs of the steps in `trained`."""
        latents, steps = self._denoise(requests, self.rollout, noisy=() if renoise else trained)
        for index in sorted(trained) if renoise else ():
            noise = self._noise([seed_for(request.path_seed, index) for request in requests])
            noised = torch.lerp(latents, noise, float(self.rollout.schedule[index]))
            conditions = self._encode([request.prompt for request in requests])
            steps[index] = Step(
                noised, self._predict(noised, index, conditions, self.rollout), latents
            )
        return [
            Trajectory(
                request.prompt,
                image,
                {index: Step(*(part[row] for part in step)) for index, step in steps.items()},
            )
            for row, (request, image) in enumerate(
                zip(requests, self._decode(latents), strict=True)
            )
        ]

    @torch.no_grad()
    def _denoise(
        self, requests: Sequence[Request], denoising: Denoising, noisy: Collection[int] = ()
    ) -> tuple[Tensor, dict[int, Step]]:
        """The final latents, and the steps in `noisy`, at which fresh noise is added."""
        # Until noise is added, requests with one prompt and starting point are one computation.
        starts = list(dict.fromkeys(request[:2] for request in requests))
        spread: list[int] | None = [starts.index(request[:2]) for request in requests]
        conditions = self._encode([prompt for prompt, _ in starts])
        schedule, steps = denoising.schedule, {}
        # Stable Diffusion starts just below level 1, where latents are smaller than pure noise.
        latents = self._noise([seed for _, seed in starts]) * math.hypot(
            schedule[0], 1 - schedule[0]
        )
        for index in range(len(schedule) - 1):
            velocity, noise = self._predict(latents, index, conditions, denoising), None
            if index in noisy:
                noise = self._noise([seed_for(request.path_seed, index) for request in requests])
                if spread:
                    conditions = {name: rows[spread] for name, rows in conditions.items()}
                    latents, velocity, spread = latents[spread], velocity[spread], None
            moved = self.sampler.step(latents, velocity, schedule, index, noise).latents
            if index in noisy:
                steps[index] = Step(latents, velocity, moved)
            latents = moved
        return latents[spread or slice(None)], steps

    def replay(self, trajectories: Sequence[Trajectory], index: int) -> tuple[Step, Tensor]:
        """Step `index` of each trajectory, and the velocity that the network predicts there now."""
        steps = [trajectory.steps[index] for trajectory in trajectories]
        step = Step(*map(torch.stack, zip(*steps, strict=True)))
        conditions = self._encode([trajectory.prompt for trajectory in trajectories])
        return step, self._predict(step.latents, index, conditions, self.rollout)

    def _encode(self, prompts: Sequence[Prompt]) -> Conditions:
        conditions = self.generator.encode(prompts)
        return {name: rows.to(self.loading.device) for name, rows in conditions.items()}

    def _noise(self, seeds: Sequence[int]) -> Tensor:
        shape = self.generator.latent_shape()
        rows = [torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        return torch.stack(rows).to(self.loading.device)

    def _predict(
        self, latents: Tensor, index: int, conditions: Conditions, denoising: Denoising
    ) -> Tensor:
        sigma = denoising.schedule[index].to(latents.device).expand(len(latents))
        # Set here, not by the trainer, so that callbacks sample as training does and rewards
        # keep their own precision. A cached cast would outlive an optimiser step.
        bf16 = self.loading.dtype == torch.bfloat16
        with torch.autocast(latents.device.type, torch.bfloat16, bf16, cache_enabled=False):
            return self.generator.predict(latents, sigma, conditions, denoising.guidance).float()

    @torch.no_grad()
    def _decode(self, latents: Tensor) -> Tensor:
        return self.generator.decode(latents).float()
