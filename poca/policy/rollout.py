"""A generator with a LoRA: drawing pictures, and replaying the steps that drew them.

The pictures of one call have one size.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from common.config.hardware import has_fp8
from common.console import console
from common.errors import require
from common.places import Placed
from common.processes import is_first_process
from common.seeds import seed_for
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.generators import Conditions, Generator, Loading
from poca.objectives import Step
from poca.policy.adapter import Adapter
from poca.policy.cells import Cells
from poca.policy.compiling import compile_blocks, repeated_blocks
from poca.policy.lora_files import LoraFile
from poca.samplers import Sampler

REDRAW_FROM = 0.85  # the least noise level at which a glyph's strokes are chosen anew


class Request(NamedTuple):
    """One picture to draw. Its noise depends on its seeds alone, not on its batch or rank."""

    prompt: Prompt
    start_seed: int
    path_seed: int = 0

    @property
    def start(self) -> "Request":
        """Until noise is added, requests with one start are one computation."""
        return Request(self.prompt, self.start_seed)


class Denoising(NamedTuple):
    steps: int
    guidance: float
    may_use_fp8: bool = False


class Fork(NamedTuple):
    """A path as it enters the first noisy step."""

    latents: Tensor
    velocity: Tensor


@dataclass
class Trajectory:
    request: Request
    steps: dict[int, Step]  # those that train
    branch: int | None  # the first step with fresh noise
    final: Tensor  # the picture's latent
    cells: Cells
    # Once it is judged, for teaching by the glyph:
    local_advantage: Tensor | None = None  # added to the picture's; it fits the latent
    placed: Placed | None = None  # by the reward whose gradient trains

    def origin(self, index: int) -> Hashable:
        """Equal for trajectories that enter step `index` in the same state."""
        return self.request.start if index == self.branch else id(self)

    def to(self, device: torch.device) -> "Trajectory":
        """A copy, so that a row does not bring its whole batch along when it is pickled."""
        move = partial(Tensor.to, device=device, copy=True)
        steps = {index: Step(*map(move, step)) for index, step in self.steps.items()}
        return replace(self, steps=steps, final=move(self.final))


class Policy:
    """No Module, so Lightning never moves, wraps or saves the network."""

    def __init__(
        self,
        generator: Generator,
        sampler: Sampler,
        config: PolicyConfig,
        loading: Loading,
        start: LoraFile | None = None,
    ) -> None:
        self.generator, self.sampler, self.loading = generator, sampler, loading
        self.network = network = generator.load(loading).eval().requires_grad_(False)
        # Over bf16 weights autocast would only add casts.
        dtypes = loading.dtype, next(network.parameters()).dtype
        self._autocasts = dtypes == (torch.bfloat16, torch.float32)
        torch.manual_seed(seed_for(config.seed, "lora"))
        targets = config.lora.targets or generator.lora_targets()
        factors = start.factors_for(network, getattr(generator, "pipeline", None)) if start else {}
        self.adapter = Adapter(
            network, config.lora, targets, generator.component, factors, loading.device
        )
        self._is_offloaded = getattr(generator, "offload", None) == "all"
        if not self._is_offloaded:
            network.to(loading.network_device or loading.device)
        if config.gradient_checkpointing:
            supported = network._supports_gradient_checkpointing
            require(supported, "gradient_checkpointing: this generator has none")
            network.enable_gradient_checkpointing()
        rollout, evaluation = config.rollout, config.evaluation
        self.rollout = Denoising(rollout.steps, rollout.guidance, rollout.fp8)
        self.evaluation = Denoising(
            evaluation.steps or rollout.steps, evaluation.guidance or rollout.guidance
        )
        self._fp8: Any = None
        self._views: dict[Hashable, tuple[Generator, Tensor]] = {}

    def tune(self, compiles: bool) -> None:
        """Worth its warm-up only for a long job."""
        blocks, device = repeated_blocks(self.network), self.loading.device
        compiles = compiles and bool(blocks) and not self._is_offloaded
        is_compiled = compiles and compile_blocks(blocks, device)
        if is_compiled:
            self.adapter.layers.keep_apart()
        if not self.rollout.may_use_fp8:
            return
        # Run eagerly, the casts take longer than the products save.
        is_bf16 = self.loading.dtype == torch.bfloat16 and getattr(self.generator, "bits", 16) == 16
        if is_compiled and is_bf16 and has_fp8(device):
            from poca.policy.fp8 import Fp8Layers

            self._fp8 = Fp8Layers(blocks)
        elif is_first_process():
            console.print("Rollouts do without fp8, which needs compiled bf16 and a card with it")

    def sized(self, prompt: Prompt, denoising: Denoising) -> tuple[Generator, Tensor]:
        """The generator at the prompt's size, and its schedule there."""
        key = prompt.size, denoising.steps
        if key not in self._views:
            generator = sized(self.generator, prompt)
            self._views[key] = generator, generator.schedule(denoising.steps)
        return self._views[key]

    @torch.no_grad()
    def pictures(self, requests: Sequence[Request], denoising: Denoising) -> Tensor:
        batch = _Batch(self, requests, denoising)
        return batch.decode(batch.advance(batch.start(), range(denoising.steps)))

    @torch.no_grad()
    def latents(self, requests: Sequence[Request]) -> Tensor:
        """Those of evaluation's pictures."""
        batch = _Batch(self, requests, self.evaluation)
        return batch.advance(batch.start(), range(self.evaluation.steps))

    @torch.no_grad()
    def decode(self, requests: Sequence[Request], latents: Tensor) -> Tensor:
        return self.sized(requests[0].prompt, self.evaluation)[0].decode(latents).float()

    @torch.no_grad()
    def redraw(self, requests: Sequence[Request], latents: Tensor, masks: Tensor) -> Tensor:
        """Noise the latents and denoise them again. Outside the masks they end as they began."""
        batch = _Batch(self, requests, self.evaluation)
        levels, noise = batch.schedule.tolist(), batch.fresh_noise(0)
        first = max(sum(level >= REDRAW_FROM for level in levels) - 1, 0)
        redrawn = torch.lerp(latents, noise, levels[first])
        for index in range(first, self.evaluation.steps):
            kept = torch.lerp(latents, noise, levels[index])
            redrawn = batch.advance(torch.lerp(kept, redrawn, masks), [index])
        return torch.lerp(latents, redrawn, masks)

    @torch.no_grad()
    def forks(self, starts: Sequence[Request], branch: int) -> Iterator[tuple[Request, Fork]]:
        """What all requests with one start share."""
        batch = _Batch(self, starts, self.rollout)
        latents = batch.advance(batch.start(), range(branch))
        return zip(starts, map(Fork, latents, batch.predict(latents, branch)), strict=True)

    @torch.no_grad()
    def draw(
        self,
        requests: Sequence[Request],
        forks: Sequence[Fork],
        trained: Collection[int],
        renoise: bool = False,
    ) -> tuple[list[Trajectory], Tensor]:
        """Go on from the first step in `trained`. Keep what an update needs of those steps."""
        batch, branch, steps = _Batch(self, requests, self.rollout), min(trained), {}
        latents, velocity = map(torch.stack, zip(*forks, strict=True))
        noisy = () if renoise else trained
        for index in range(branch, self.rollout.steps):
            if index > branch and index not in noisy:
                latents = batch.advance(latents, [index])
                continue
            # A step that trains is computed as the update will compute it, so its ratio is 1.
            velocity = velocity if index == branch else batch.predict(latents, index)
            noise = batch.fresh_noise(index) if index in noisy else None
            moved = self.sampler.step(latents, velocity, batch.schedule, index, noise).latents
            steps[index], latents = Step(latents, velocity, moved), moved
        for index in sorted(trained) if renoise else ():
            noised = torch.lerp(latents, batch.fresh_noise(index), float(batch.schedule[index]))
            steps[index] = Step(noised, batch.predict(noised, index), latents)
        images = batch.decode(latents)
        trajectories = [
            Trajectory(
                request,
                {index: Step(*(part[row] for part in step)) for index, step in steps.items()},
                None if renoise else branch,
                latents[row],
                Cells(latents.shape[1:], *images.shape[:1:-1]),
            )
            for row, request in enumerate(requests)
        ]
        return trajectories, images

    def replay(self, trajectories: Sequence[Trajectory], index: int) -> tuple[Step, Tensor]:
        """Step `index` of each trajectory, and the velocity that the network predicts there now."""
        steps = [trajectory.steps[index] for trajectory in trajectories]
        step = Step(*map(torch.stack, zip(*steps, strict=True)))
        # At the branch, one pass forwards and backwards serves the whole group.
        firsts, spread = _distinct([trajectory.origin(index) for trajectory in trajectories])
        batch = _Batch(self, [trajectories[row].request for row in firsts], self.rollout)
        velocity = batch.predict(step.latents[firsts], index)
        # Not `velocity[spread]`, whose backward pass adds rows in the order that threads finish.
        return step, velocity.index_select(0, torch.tensor(spread, device=velocity.device))


class _Batch:
    """Requests that go through the network together."""

    def __init__(self, policy: Policy, requests: Sequence[Request], denoising: Denoising) -> None:
        self.policy, self.requests, self.denoising = policy, requests, denoising
        self.device, prompts = policy.loading.device, [request.prompt for request in requests]
        assert len({prompt.size for prompt in prompts}) == 1
        self.generator, self.schedule = policy.sized(prompts[0], denoising)
        self.conditions: Conditions = {
            name: rows.to(self.device) for name, rows in self.generator.encode(prompts).items()
        }
        self._merged: dict[str, Tensor] = {}

    def start(self) -> Tensor:
        # Stable Diffusion starts just below level 1, where latents are smaller than pure noise.
        scale = math.hypot(self.schedule[0], 1 - self.schedule[0])
        return self._noise([request.start_seed for request in self.requests]) * scale

    def fresh_noise(self, index: int) -> Tensor:
        return self._noise([seed_for(request.path_seed, index) for request in self.requests])

    def _noise(self, seeds: Sequence[int]) -> Tensor:
        shape = self.generator.latent_shape()
        rows = [torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        return torch.stack(rows).to(self.device)

    def advance(self, latents: Tensor, indices: Sequence[int]) -> Tensor:
        """Steps that add no noise and do not train, the fastest way."""
        with self._shortcut():
            for index in indices:
                velocity = self.predict(latents, index)
                latents = self.policy.sampler.step(latents, velocity, self.schedule, index).latents
        return latents

    def _shortcut(self) -> AbstractContextManager[None]:
        if not self.policy._fp8:
            return self.policy.adapter.layers.merged(self._merged)
        return self.policy._fp8.in_use() if self.denoising.may_use_fp8 else nullcontext()

    def predict(self, latents: Tensor, index: int) -> Tensor:
        sigma = latents.new_full((len(latents),), float(self.schedule[index]))
        # Set here, not by the trainer, so that callbacks sample as training does and rewards
        # keep their own precision. A cached cast would outlive an optimiser step.
        autocasts, guidance = self.policy._autocasts, self.denoising.guidance
        with torch.autocast(self.device.type, torch.bfloat16, autocasts, cache_enabled=False):
            return self.generator.predict(latents, sigma, self.conditions, guidance).float()

    def decode(self, latents: Tensor) -> Tensor:
        return self.generator.decode(latents).float()


def sized(generator: Any, prompt: Prompt) -> Generator:
    if not prompt.size:
        return generator
    require(hasattr(generator, "sized"), "this generator draws at one size only")
    return generator.sized(*prompt.size)


def _distinct(keys: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """One row for each different key, and each key's place among those rows."""
    rows = {key: row for row, key in enumerate(keys)}
    places = {key: place for place, key in enumerate(rows)}
    return list(rows.values()), [places[key] for key in keys]
