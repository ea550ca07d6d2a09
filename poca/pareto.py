"""Group advantages, and POCA's choice of the samples that keep theirs.

Rewards are [..., G, K]: G samples of one prompt, K rewards each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

import torch
from torch import Tensor

from common.errors import require

Method = Literal["pareto", "pareto_best", "sum"]
ROUNDING = 1e-6  # a few float32 steps, relative to the reward's size
CANCELLED = 1e-4  # a sum of standardised rewards that varies less is their rounding error


class Advantage(Protocol):
    """May also have `selected(rewards)`, the mask P whose size divides a group's loss."""

    def __call__(self, rewards: Tensor) -> Tensor:
        """[prompts, group, rewards] to [prompts, group]."""


def pareto_sets(rewards: Tensor) -> tuple[Tensor, Tensor]:
    """Masks [..., G] of P⁺, which no sample dominates, and P⁻, which dominate no sample."""
    mine, theirs = rewards[..., :, None, :], rewards[..., None, :, :]
    dominates = (mine >= theirs).all(-1) & (mine > theirs).any(-1)  # [..., i, j]: i dominates j
    return ~dominates.any(-2), ~dominates.any(-1)


def standardized(rewards: Tensor) -> Tensor:
    """Each reward at mean 0 and deviation 1 in its group, in float64. A flat one becomes 0."""
    rewards = rewards.double()
    return _standardize(rewards, -2, ROUNDING * rewards.abs().amax(-2, keepdim=True))


def _standardize(values: Tensor, dim: int, flat_below: Tensor | float) -> Tensor:
    deviation, mean = torch.std_mean(values, dim, correction=0, keepdim=True)
    return torch.where(deviation > flat_below, (values - mean) / deviation, 0)


def selection(rewards: Tensor, method: Method = "pareto") -> Tensor:
    """The mask [..., G] of the samples that enter the loss."""
    require(method in get_args(Method), f"method must be one of {get_args(Method)}, not {method!r}")
    best, worst = pareto_sets(standardized(rewards))  # rounding noise must not decide dominance
    return {"pareto": best | worst, "pareto_best": best, "sum": torch.ones_like(best)}[method]


def advantages(
    rewards: Tensor, method: Method = "pareto", weights: Sequence[float] | None = None
) -> Tensor:
    """[..., G]: the standardised sum of standardised rewards, and 0 outside the selection.

    A group with a non-finite reward gets 0 throughout.
    """
    require(weights is None or method == "sum", "only the method 'sum' takes weights")
    scores = standardized(rewards)
    weighting = scores.new_tensor([1.0] * scores.shape[-1] if weights is None else weights)
    require(
        weighting.shape == scores.shape[-1:] and weighting.isfinite().all(),
        f"weights must be {scores.shape[-1]} numbers, one per reward",
    )
    total = _standardize(scores @ weighting, -1, CANCELLED * weighting.abs().max())
    keep = selection(rewards, method) & rewards.isfinite().flatten(-2).all(-1, keepdim=True)
    return torch.where(keep, total, 0).to(torch.promote_types(rewards.dtype, torch.float32))


@dataclass
class GroupAdvantage:
    method: Method = "pareto"
    weights: list[float] | None = None  # for "sum", in the order of the rewards

    def __call__(self, rewards: Tensor) -> Tensor:
        return advantages(rewards, self.method, self.weights)

    def selected(self, rewards: Tensor) -> Tensor:
        return selection(rewards, self.method)
