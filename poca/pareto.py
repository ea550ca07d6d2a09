"""Group advantages, and POCA's choice of the samples that keep theirs.

Rewards are [..., G, K]: G samples of one prompt, K rewards each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

import torch
from torch import Tensor

from common.errors import require

Method = Literal["pareto", "pareto_best", "sum"]
ROUNDING = 1e-6  # a few float32 steps, relative to the reward's size
CANCELLED = 1e-4  # a sum of standardised rewards that varies less is their rounding error


class Advantage(Protocol):
    """May also have `selected(rewards)`, the mask P whose size divides a group's loss, and
    `leverage(rewards)`, which credit by place needs.
    """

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


def selection(
    rewards: Tensor, method: Method = "pareto", weights: Sequence[float] | None = None
) -> Tensor:
    """The mask [..., G] of the samples that enter the loss. Of a weight, only its sign counts."""
    require(method in get_args(Method), f"method must be one of {get_args(Method)}, not {method!r}")
    scores = standardized(rewards)  # rounding noise must not decide dominance
    best, worst = pareto_sets(scores * _weighting(scores, weights).sign())
    return {"pareto": best | worst, "pareto_best": best, "sum": torch.ones_like(best)}[method]


def advantages(
    rewards: Tensor, method: Method = "pareto", weights: Sequence[float] | None = None
) -> Tensor:
    """[..., G]: the standardised sum of standardised rewards, and 0 outside the selection.

    A group with a non-finite reward gets 0 throughout.
    """
    scores = standardized(rewards)
    weighting = _weighting(scores, weights)
    total = _standardize(scores @ weighting, -1, CANCELLED * weighting.abs().max())
    is_finite = rewards.isfinite().flatten(-2).all(-1, keepdim=True)
    keep = selection(rewards, method, weights) & is_finite
    return torch.where(keep, total, 0).to(torch.promote_types(rewards.dtype, torch.float32))


def leverage(
    rewards: Tensor, method: Method = "pareto", weights: Sequence[float] | None = None
) -> Tensor:
    """[..., G, K]: what each standardised reward is multiplied by on its way into `advantages`."""
    scores = standardized(rewards)
    weighting = _weighting(scores, weights)
    spread = (scores @ weighting).std(-1, correction=0, keepdim=True)
    # Where the sum is flat, its parts may still differ from place to place.
    spread = torch.where(spread > CANCELLED * weighting.abs().max(), spread, weighting.norm())
    return (selection(rewards, method, weights) / spread)[..., None] * weighting


def _weighting(scores: Tensor, weights: Sequence[float] | None) -> Tensor:
    weighting = scores.new_tensor([1.0] * scores.shape[-1] if weights is None else weights)
    require(
        weighting.shape == scores.shape[-1:] and weighting.isfinite().all(),
        f"weights must be {scores.shape[-1]} numbers, one per reward",
    )
    return weighting


@dataclass
class GroupAdvantage:
    method: Method = "pareto"
    weights: Any = None  # by the rewards' names, and 1 for any other; or a list in their order

    def name_rewards(self, names: Sequence[str]) -> None:
        if isinstance(self.weights, dict):
            unknown = [str(name) for name in self.weights if name not in names]
            require(not unknown, f"weights: {', '.join(unknown)} is none of {', '.join(names)}")
            self.weights = [self.weights.get(name, 1) for name in names]
        weights = [1] if self.weights is None else self.weights
        require(
            isinstance(weights, list)
            and all(type(x) in (int, float) for x in weights)
            and any(weights),
            "weights must be numbers by name, such as {ocr: 1, clip: 0.5}, and not all 0",
        )

    def __call__(self, rewards: Tensor) -> Tensor:
        return advantages(rewards, self.method, self.weights)

    def selected(self, rewards: Tensor) -> Tensor:
        return selection(rewards, self.method, self.weights)

    def leverage(self, rewards: Tensor) -> Tensor:
        return leverage(rewards, self.method, self.weights)
