"""A small diffusion model that redraws part of a glyph from a blurred hint.

It knows what strokes look like but not which character it is in, so it fails as large generators
do: with clean, confident strokes that spell nothing.
"""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from common.config.hardware import uses_bf16
from common.io.weights import load_state, read_tensors
from idspect.synth.faces import CELL, Fault, Glyph

REPAINTED = "repainted"
REPAINTER_FILE = "repainter.safetensors"
SIDE, PATCH, WIDTH = 48, 4, 96
INSIDE = (slice((CELL - SIDE) // 2, (CELL + SIDE) // 2),) * 2  # of a glyph's cell
LEVELS = 1.0, 0.8, 0.55, 0.25, 0.0
NEAR = np.ones((5, 5), np.uint8)  # ink this close to the old ink is the same stroke, moved
LEAST_CHANGE = 10  # pixels of ink that appeared or vanished beyond that


class Repainter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(4 * PATCH**2 + 1, WIDTH, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(1, WIDTH),
                nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
                nn.SiLU(),
                nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
            )
            for _ in range(4)
        )
        self.head = nn.Conv2d(WIDTH, PATCH**2, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, noisy: Tensor, sigma: Tensor, given: Tensor) -> Tensor:
        """Ink [N, 1, SIDE, SIDE] in [-1, 1] at the levels [N], to the logits of clean ink."""
        patches = F.pixel_unshuffle(torch.cat([noisy, given], 1), PATCH)
        level = sigma[:, None, None, None].expand_as(patches[:, :1])
        hidden = self.embedding(torch.cat([patches, level], 1).to(self.head.weight))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return F.pixel_shuffle(self.head(hidden), PATCH).float()

    @classmethod
    def load(cls, run: Path) -> "Repainter":
        repainter = load_state(cls(), read_tensors(run / REPAINTER_FILE), run / REPAINTER_FILE)
        return repainter.bfloat16() if uses_bf16("auto", torch.device("cpu")) else repainter

    @torch.inference_mode()
    def repaint(self, glyph: Glyph, rng: np.random.Generator) -> Glyph | None:
        """None where the same strokes came back."""
        given = torch.from_numpy(conceal(glyph.ink[INSIDE], rng, least_reach=11))[None]
        # A true hint mostly brings the true strokes back.
        given[:, 2] = given[:, 2].roll(rng.integers(-7, 8, 2).tolist(), (1, 2))
        noisy = torch.from_numpy(rng.standard_normal((1, 1, SIDE, SIDE), np.float32))
        for sigma, lower in pairwise(LEVELS):
            painted = self(noisy, torch.tensor([sigma]), given).sigmoid()
            clean = 2 * (given[:, :1] + given[:, 1:2] * painted) - 1
            noisy = clean + (noisy - clean) * lower / sigma
        ink = glyph.ink.copy()
        ink[INSIDE] = (127.5 * (noisy[0, 0] + 1)).clamp(0, 255).byte().numpy()
        return Glyph(ink, glyph.box, Fault(REPAINTED, None)) if differs(ink, glyph.ink) else None


def conceal(ink: np.ndarray, rng: np.random.Generator, least_reach: int = 7) -> np.ndarray:
    """[3, SIDE, SIDE]: the ink outside a random hole, the hole, and the hint."""
    left, top, width, height = cv2.boundingRect(ink)
    centre = (left, top) + rng.uniform(0.2, 0.8, 2) * (width, height)
    reach = rng.uniform(least_reach, 18, 2)
    hole = np.zeros(ink.shape, np.float32)
    cv2.rectangle(hole, *np.array([centre - reach, centre + reach], int).tolist(), 1, -1)
    coarse = cv2.resize(ink, (int(rng.integers(3, 9)),) * 2, interpolation=cv2.INTER_AREA)
    hint = cv2.resize(coarse, ink.shape)
    return np.stack([ink * (1 - hole) / 255, hole, hint / 255]).astype(np.float32)


def differs(ink: np.ndarray, original: np.ndarray) -> bool:
    """Whether strokes were added or lost, and not merely nudged."""
    pairs = (ink, original), (original, ink)
    return sum(((a > 128) & (cv2.dilate(b, NEAR) < 64)).sum() for a, b in pairs) >= LEAST_CHANGE
