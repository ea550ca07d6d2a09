"""One denoising transition with its log-probability. Rollout and update call the same function.

A latent at level σ is (1 − σ)·picture + σ·noise, and generators predict noise − picture.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from common.errors import require, require_positive


class Transition(NamedTuple):
    latents: Tensor
    mean: Tensor
    std: float
    log_prob: Tensor  # [N]; 0 for a step without noise


class Sampler(Protocol):
    def step(
        self,
        latents: Tensor,
        velocity: Tensor,
        schedule: Tensor,
        index: int,
        noise: Tensor | None = None,
        taken: Tensor | None = None,
    ) -> Transition:
        """Go from `schedule[index]` to the next level.

        With `noise`, draw the next latents. With `taken`, give the log-probability of those next
        latents. With neither, take the deterministic step.
        """


@dataclass
class GaussianSampler:
    """Samplers differ only in how much of the predicted noise they keep, and how much they add."""

    eta: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "eta")

    def noise_shares(
        self, sigma: float, next_sigma: float, schedule: Tensor
    ) -> tuple[float, float]:
        """The factors of the predicted noise and of fresh noise in the next latents."""
        raise NotImplementedError

    def step(
        self,
        latents: Tensor,
        velocity: Tensor,
        schedule: Tensor,
        index: int,
        noise: Tensor | None = None,
        taken: Tensor | None = None,
    ) -> Transition:
        sigma, next_sigma = schedule[index : index + 2].tolist()
        if noise is None and taken is None:
            moved = latents + (next_sigma - sigma) * velocity
            return Transition(moved, moved, 0, latents.new_zeros(len(latents)))
        kept, std = self.noise_shares(sigma, next_sigma, schedule)
        clean, old_noise = latents - sigma * velocity, latents + (1 - sigma) * velocity
        mean = (1 - next_sigma) * clean + kept * old_noise
        if taken is None:
            assert noise is not None
            taken = mean + std * noise
        # The mean over elements, as in other diffusion GRPO trainers, so their clip ranges fit.
        log_probs = torch.distributions.Normal(mean, std, validate_args=False).log_prob(taken)
        return Transition(taken, mean, std, log_probs.flatten(1).mean(1))


@dataclass
class CPS(GaussianSampler):
    """Coefficients-preserving sampling: the next level's noise, partly fresh."""

    eta: float = 0.8

    def __post_init__(self) -> None:
        require(0 < self.eta <= 1, f"eta must be above 0 and at most 1, not {self.eta}")

    def noise_shares(
        self, sigma: float, next_sigma: float, schedule: Tensor
    ) -> tuple[float, float]:
        fresh = self.fresh_share(sigma, next_sigma)
        return next_sigma * math.sqrt(1 - fresh**2), next_sigma * fresh

    def fresh_share(self, sigma: float, next_sigma: float) -> float:
        return math.sin(self.eta * math.pi / 2)


@dataclass
class DDIM(CPS):
    eta: float = 1.0

    def fresh_share(self, sigma: float, next_sigma: float) -> float:
        # The fall in the ratio of noise to signal, σ / (1 − σ).
        fall = next_sigma * (1 - sigma) / (sigma * (1 - next_sigma))
        return self.eta * math.sqrt(1 - fall**2)


@dataclass
class DanceSDE(GaussianSampler):
    eta: float = 0.3

    def noise_shares(
        self, sigma: float, next_sigma: float, schedule: Tensor
    ) -> tuple[float, float]:
        diffusion, length = self.diffusion(sigma, schedule), sigma - next_sigma
        return next_sigma - length * diffusion**2 / (2 * sigma), diffusion * math.sqrt(length)

    def diffusion(self, sigma: float, schedule: Tensor) -> float:
        return self.eta


@dataclass
class FlowSDE(DanceSDE):
    eta: float = 0.7

    def diffusion(self, sigma: float, schedule: Tensor) -> float:
        signal = 1 - (sigma if sigma < 1 else float(schedule[1]))  # it would be 0 at the start
        return self.eta * math.sqrt(sigma / signal)
