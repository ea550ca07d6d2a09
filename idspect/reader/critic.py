"""Judges whether a glyph's strokes are sound, whatever character it is."""

import math

import numpy as np
import torch
from torch import Tensor, nn

FAULTY_SHARE = 0.025  # the prior for which probabilities are calibrated


class Critic(nn.Module):
    calibration: Tensor  # a logistic regression's weights, for `clues`

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.head = nn.Linear(width, 1)
        self.register_buffer("calibration", torch.tensor([0.0, 1, 0, 0]))

    def forward(self, memory: Tensor) -> Tensor:
        """The encoder's grid [N, cells, C] to verdicts [N], as log-odds of being sound."""
        faults = self.head(self.hidden(memory)).squeeze(2).float()
        return 4 - faults.logsumexp(1)  # one bad cell spoils the glyph; about 0 before training

    def probability(self, verdict: float, refuted: float = 0) -> float:
        odds = np.dot(self.calibration.tolist(), clues(verdict, refuted))
        return 0.5 + math.tanh(odds / 2) / 2

    def calibrate(self, observed: np.ndarray, is_sound: np.ndarray) -> None:
        """From rows of `clues`."""
        from scipy.optimize import minimize

        signs = np.where(is_sound, 1, -1)
        weights = np.where(is_sound, 1 - FAULTY_SHARE, FAULTY_SHARE)
        weights = weights / np.bincount(is_sound)[is_sound.astype(int)]

        def loss(factors: np.ndarray) -> float:
            return (
                weights @ np.logaddexp(0, -signs * (observed @ factors)) + 1e-5 * factors @ factors
            )

        self.calibration.copy_(torch.from_numpy(minimize(loss, [0, 1, 0, 0]).x))


def clues(verdict: float, refuted: float) -> list[float]:
    """`refuted` is the probability of a reading that spells no character, and else 0."""
    return [1, verdict, refuted > 0, -math.log1p(-min(refuted, 0.999))]
