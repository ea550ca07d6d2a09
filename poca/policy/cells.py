"""Which part of a latent draws which part of the picture, for any generator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from common.errors import require
from common.places import Box

WINDOW_STEP, WINDOW_MARGIN, LEAST_WINDOW = 64, 24, 128  # pixels; every generator takes such sizes


@dataclass(frozen=True)
class Cells:
    """A latent is [C, rows, columns], or packed: [rows · columns, C]."""

    shape: tuple[int, ...]
    width: int  # of the picture
    height: int

    @property
    def is_packed(self) -> bool:
        return len(self.shape) == 2

    @property
    def grid(self) -> tuple[int, int]:
        if not self.is_packed:
            return self.shape[-2], self.shape[-1]
        rows = round(math.sqrt(self.shape[0] * self.height / self.width))
        require(self.shape[0] % rows == 0, "this generator's latent is no grid over its picture")
        return rows, self.shape[0] // rows

    def paint(self, boxes: Sequence[Box | None], values: Sequence[float] | Tensor) -> Tensor:
        """Each value times the share of a cell that its box covers, summed. Fits one latent."""
        whole = 0, 0, self.width, self.height
        sides = torch.tensor([box or whole for box in boxes], dtype=torch.float32).view(-1, 2, 2)
        shares = []
        for axis, count in enumerate(self.grid[::-1]):
            low, high = (sides[..., axis] * count / whole[2 + axis]).T[..., None]
            edges = torch.arange(count)
            shares.append((high.minimum(edges + 1) - low.maximum(edges)).clamp(min=0))
        painted = torch.einsum("n,nx,ny->yx", torch.as_tensor(values).float(), *shares)
        return painted.reshape(-1, 1) if self.is_packed else painted[None]

    def cover(self, boxes: Sequence[Box | None]) -> Tensor:
        return self.paint(boxes, [1.0] * len(boxes)).clamp(max=1)

    def decode_around(self, generator: Any, latent: Tensor, box: Box) -> tuple[Tensor, list[float]]:
        """A picture [3, h, w] that holds `box`, and its corner in the whole one."""
        spans, corner, size = [], [], []
        for axis, (count, side) in enumerate(
            zip(self.grid[::-1], (self.width, self.height), strict=True)
        ):
            pitch, (low, high) = side / count, box[axis::2]
            needed = WINDOW_STEP * math.ceil((high - low + 2 * WINDOW_MARGIN) / WINDOW_STEP)
            length = min(max(needed, LEAST_WINDOW), side) if hasattr(generator, "sized") else side
            cells = round(length / pitch)
            first = min(max(round((low + high - length) / 2 / pitch), 0), count - cells)
            spans.append(slice(first, first + cells))
            corner.append(first * pitch)
            size.append(length)
        if size != [self.width, self.height]:
            generator, (across, down) = generator.sized(*size), spans
            if self.is_packed:
                latent = latent.unflatten(0, self.grid)[down, across].flatten(0, 1)
            else:
                latent = latent[..., down, across]
        return generator.decode(latent[None])[0].float(), corner
