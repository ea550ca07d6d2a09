"""One denoising transition with its log-probability. Rollout and update call the same function."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from common.errors import require


class Transition(NamedTuple):
    latents: Tensor
    log_prob: Tensor | None  # [N]; None for a step without noise


class Sampler(Protocol):
    def step(
        self,
        latents: Tensor,
        prediction: Tensor,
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
class CPS:
    """Coefficients-preserving sampling: swap a share of the predicted noise for fresh noise."""

    eta: float = 0.8

    def __post_init__(self) -> None:
        require(0 < self.eta <= 1, f"eta must be above 0 and at most 1, not {self.eta}")

    def step(
        self,
        latents: Tensor,
        prediction: Tensor,
        schedule: Tensor,
        index: int,
        noise: Tensor | None = None,
        taken: Tensor | None = None,
    ) -> Transition:
        sigma, next_sigma = schedule[index : index + 2].tolist()
        velocity = prediction.float()
        if noise is None and taken is None:
            return Transition(latents + (next_sigma - sigma) * velocity, None)
        clean, old_noise = latents - sigma * velocity, latents + (1 - sigma) * velocity
        angle = self.eta * math.pi / 2
        mean = (1 - next_sigma) * clean + next_sigma * math.cos(angle) * old_noise
        std = next_sigma * math.sin(angle)
        if taken is None:
            assert noise is not None
            taken = mean + std * noise
        # The mean over elements, as in other diffusion GRPO trainers, so their clip ranges fit.
        log_probs = torch.distributions.Normal(mean, std, validate_args=False).log_prob(taken)
        return Transition(taken, log_probs.flatten(1).mean(1))
