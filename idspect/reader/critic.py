"""Judges whether a glyph's strokes are sound, whatever character it is."""

import torch
from torch import Tensor, nn


class Critic(nn.Module):
    calibration: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.head = nn.Linear(width, 1)
        self.register_buffer("calibration", torch.tensor([0.0, 1, 0, 0]))

    def forward(self, memory: Tensor) -> Tensor:
        """The encoder's grid [N, cells, C] to log-odds [N]. One bad cell spoils the glyph."""
        faults = self.head(self.hidden(memory)).squeeze(2).float()
        return 4 - faults.logsumexp(1)  # about 0 before training

    def quality(self, clues: Tensor) -> Tensor:
        return (clues @ self.calibration.cpu()).sigmoid()


def clues(soundness: Tensor, probability: Tensor, is_character: Tensor) -> Tensor:
    """[N, 4]. A reading that spells no character counts against a glyph as far as it is sure."""
    is_none = (~is_character).float()
    sureness = -torch.log1p(-probability.clamp(max=0.999))
    return torch.stack([torch.ones_like(soundness), soundness, is_none, is_none * sureness], 1)
