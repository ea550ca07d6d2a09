"""Judges whether a glyph's strokes are sound, whatever character it is."""

from torch import Tensor, nn


class Critic(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.head = nn.Linear(width, 1)

    def forward(self, memory: Tensor) -> Tensor:
        """The encoder's grid [N, cells, C] to verdicts [N], as log-odds of being sound."""
        faults = self.head(self.hidden(memory)).squeeze(2).float()
        return 4 - faults.logsumexp(1)  # one bad cell spoils the glyph; about 0 before training
