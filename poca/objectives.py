"""What an update minimises, given one step of a rollout and today's prediction for it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor

from common.errors import require_positive
from poca.samplers import Sampler, Transition

MAX_ADVANTAGE = 5.0


class Step(NamedTuple):
    """What a rollout keeps of a step that will train. Rows are samples."""

    latents: Tensor
    velocity: Tensor  # as predicted during the rollout
    outcome: Tensor  # the next latents; for an objective that renoises, the final ones


class Objective(Protocol):
    # False: train on the rollout's own noisy steps. True: roll out without noise, and train on
    # the result with noise added back.
    renoises: ClassVar[bool]

    def loss(
        self,
        step: Step,
        velocity: Tensor,
        advantage: Tensor,
        sampler: Sampler,
        schedule: Tensor,
        index: int,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss [N], and values to log."""


def sample_weights(selected: Tensor) -> Tensor:
    """[groups, G]: each group's loss is divided by its own n(P), and groups are averaged."""
    return selected / selected.sum(1, keepdim=True).clamp(min=1) / len(selected)


def clipped_loss(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """−min(ρA, clip(ρ, 1 − ε, 1 + ε)·A), per sample."""
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratio * advantage, clipped * advantage)


def mean_square(values: Tensor) -> Tensor:
    return values.square().flatten(1).mean(1)


@dataclass
class Clipped:
    """GRPO's objective."""

    renoises: ClassVar[bool] = False
    clip_range: float = 1e-4

    def __post_init__(self) -> None:
        require_positive(self, "clip_range")

    def loss(
        self,
        step: Step,
        velocity: Tensor,
        advantage: Tensor,
        sampler: Sampler,
        schedule: Tensor,
        index: int,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        old, new = (
            sampler.step(step.latents, predicted, schedule, index, taken=step.outcome)
            for predicted in (step.velocity, velocity)
        )
        ratio = self.log_ratio(old, new).exp()
        loss = clipped_loss(ratio, advantage.clamp(-MAX_ADVANTAGE, MAX_ADVANTAGE), self.clip_range)
        gap = (ratio - 1).abs()
        logged = {"ratio": ratio, "ratio_gap": gap, "clip_fraction": gap > self.clip_range}
        return loss * self.step_weight(schedule, index), logged

    def log_ratio(self, old: Transition, new: Transition) -> Tensor:
        return new.log_prob - old.log_prob

    def step_weight(self, schedule: Tensor, index: int) -> float:
        return 1


@dataclass
class Guard(Clipped):
    """GRPO-Guard: the log-ratio is centred, and given one scale at every noise level."""

    def log_ratio(self, old: Transition, new: Transition) -> Tensor:
        bias = mean_square(new.mean - old.mean) / (2 * new.std**2)
        return new.std * (new.log_prob - old.log_prob + bias)

    def step_weight(self, schedule: Tensor, index: int) -> float:
        return 1 / float(schedule[index] - schedule[index + 1])


@dataclass
class NFT:
    """DiffusionNFT: fit good samples with the change in prediction, and bad ones against it."""

    renoises: ClassVar[bool] = True
    beta: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "beta")

    def loss(
        self,
        step: Step,
        velocity: Tensor,
        advantage: Tensor,
        sampler: Sampler,
        schedule: Tensor,
        index: int,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        def misfit(predicted: Tensor) -> Tensor:
            error = step.latents - float(schedule[index]) * predicted - step.outcome
            return mean_square(error) / error.detach().abs().flatten(1).mean(1).clamp(min=1e-5)

        change = self.beta * (velocity - step.velocity)
        goodness = 0.5 + (advantage / MAX_ADVANTAGE).clamp(-1, 1) / 2
        loss = torch.lerp(misfit(step.velocity - change), misfit(step.velocity + change), goodness)
        return MAX_ADVANTAGE * loss / self.beta, {}
