"""A head that compares OCR's features of a glyph with those of its character in print, and the
logistic regression that fuses its answer with OCR's and the reader's. Plain torch."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from common.io.files import FORMAT
from common.io.weights import load_state, read_header, weights_file, write_tensors

WEIGHTS_NAME = "verifier.safetensors"
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "data" / WEIGHTS_NAME
GRIDS = (192, 6), (384, 3)  # channels and side of a view's two parts
VIEW_SIZE = sum(channels * side**2 for channels, side in GRIDS)
WIDTH = 64
FAULTY_SHARE = 0.1  # the prior for which the fusion is calibrated
# Each has its own fusion. Without the reader's clues, an ideograph is of the second kind.
READ, UNREAD, LETTER = range(3)
CLUES = "bias", "head", "ocr_odds", "ocr_peak", "ocr_agrees", "critic", "tokens", "other"


class Comparison(nn.Module):
    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.shape = side, side, channels
        self.seen = nn.Sequential(
            nn.LayerNorm(channels), nn.Dropout(0.1), nn.Linear(channels, WIDTH)
        )
        self.wanted = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, WIDTH))
        self.mix = nn.Linear(3 * WIDTH, WIDTH)
        self.blocks = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, padding=1) for _ in range(2))

    def forward(self, view: Tensor, reference: Tensor) -> Tensor:
        """To [N, 2 · WIDTH]."""
        seen = self.seen(view.unflatten(1, self.shape))
        wanted = self.wanted(reference.unflatten(1, self.shape))
        cells = self.mix(torch.cat([seen, seen - wanted, seen * wanted], 3)).permute(0, 3, 1, 2)
        for block in self.blocks:
            cells = cells + block(nn.functional.gelu(cells))
        cells = cells.flatten(2)
        return torch.cat([cells.mean(2), cells.amax(2)], 1)  # one bad cell spoils a glyph


class Verifier(nn.Module):
    fusion: Tensor  # [3, CLUES]

    def __init__(self) -> None:
        super().__init__()
        self.comparisons = nn.ModuleList(Comparison(*grid) for grid in GRIDS)
        width = 2 * WIDTH * len(GRIDS)
        self.hidden = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * WIDTH), nn.GELU())
        self.head = nn.Linear(2 * WIDTH, 1)
        self.register_buffer("fusion", torch.eye(len(CLUES))[[1] * 3])

    def forward(self, views: Tensor, references: Tensor) -> Tensor:
        """Both [N, VIEW_SIZE], to the log-odds [N] that the glyph is sound."""
        sizes = [channels * side**2 for channels, side in GRIDS]
        parts = (whole.float().split(sizes, 1) for whole in (views, references))
        compared = [layer(a, b) for layer, a, b in zip(self.comparisons, *parts, strict=True)]
        return self.head(self.hidden(torch.cat(compared, 1)))[:, 0].float()

    def fuse(self, head: Tensor, others: Tensor, kinds: Tensor) -> Tensor:
        """The calibrated log-odds [N], from the head's and the clues [N, 5] after it."""
        return (all_clues(head, others) * self.fusion[kinds]).sum(1)

    def save(self, path: Path) -> None:
        weights = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        write_tensors(path, weights, {"idspect_verifier": json.dumps({"format": FORMAT})})

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Verifier":
        path = find_verifier(path)
        read_header(path, "idspect_verifier", "a verifier")
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state alone
            return load_state(cls(), load_file(path), path)


def all_clues(head: Tensor, others: Tensor) -> Tensor:
    """Unlikely tokens say most where the strokes are sound: the glyph is another character."""
    other = others[:, -1] * (others[:, -2] / 2).sigmoid().square()
    return torch.column_stack([torch.ones_like(head), head, others, other])


def find_verifier(path: str | Path | None) -> Path:
    return weights_file(path, SHIPPED_WEIGHTS, "verifier")
