"""A generator with a LoRA: drawing pictures, and replaying the steps that drew them."""

import math
from collections.abc import Collection, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from common.errors import require
from common.seeds import seed_for
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.generators import Conditions, Generator, Loading
from poca.objectives import Step
from poca.policy.adapter import Adapter
from poca.policy.lora_layers import Copies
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
    start_seed: int
    branch: int | None  # the first step with fresh noise; until then the start decides all

    def origin(self, index: int) -> Hashable:
        """Equal for trajectories that enter step `index` in the same state."""
        return (self.prompt, self.start_seed) if index == self.branch else id(self)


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
                request.start_seed,
                None if renoise else min(trained, default=None),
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
        firsts, spread = _distinct([request[:2] for request in requests])
        starts = [requests[row][:2] for row in firsts]
        conditions = self._encode([prompt for prompt, _ in starts])
        schedule, steps = denoising.schedule, {}
        copies: Copies = {}
        # Stable Diffusion starts just below level 1, where latents are smaller than pure noise.
        latents = self._noise([seed for _, seed in starts]) * math.hypot(
            schedule[0], 1 - schedule[0]
        )
        for index in range(len(schedule) - 1):
            # A step that trains is computed as the update will compute it, so its ratio is 1.
            with nullcontext() if index in noisy else self.adapter.layers.merged(copies):
                velocity, noise = self._predict(latents, index, conditions, denoising), None
            if index in noisy:
                noise = self._noise([seed_for(request.path_seed, index) for request in requests])
                if spread:
                    conditions = {name: rows[spread] for name, rows in conditions.items()}
                    latents, velocity, spread = latents[spread], velocity[spread], []
            moved = self.sampler.step(latents, velocity, schedule, index, noise).latents
            if index in noisy:
                steps[index] = Step(latents, velocity, moved)
            latents = moved
        return latents[spread or slice(None)], steps

    def replay(self, trajectories: Sequence[Trajectory], index: int) -> tuple[Step, Tensor]:
        """Step `index` of each trajectory, and the velocity that the network predicts there now."""
        steps = [trajectory.steps[index] for trajectory in trajectories]
        step = Step(*map(torch.stack, zip(*steps, strict=True)))
        # At the branch, one pass forwards and backwards serves the whole group.
        firsts, spread = _distinct([trajectory.origin(index) for trajectory in trajectories])
        conditions = self._encode([trajectories[row].prompt for row in firsts])
        velocity = self._predict(step.latents[firsts], index, conditions, self.rollout)
        # Not `velocity[spread]`, whose backward pass adds rows in the order that threads finish.
        return step, velocity.index_select(0, torch.tensor(spread, device=velocity.device))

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


def _distinct(keys: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """One row for each different key, and each key's place among those rows."""
    rows = {key: row for row, key in enumerate(keys)}
    places = {key: place for place, key in enumerate(rows)}
    return list(rows.values()), [places[key] for key in keys]
