"""Where a sign's lines go, their true glyphs, and the coarse hint that the network sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from PIL import Image, ImageDraw

from common.errors import require
from common.text.fonts import BASELINE, Face, default_face

LARGEST_EM, SMALLEST_EM = 28, 12  # pixels
LINE_PITCH = 32
MARGIN = 14


@dataclass(frozen=True)
class Line:
    text: str
    em: int
    left: int
    top: int
    width: int

    @property
    def baseline(self) -> int:
        return self.top + round(BASELINE * self.em)

    def cells(self) -> list[tuple[int, int]]:
        """Each character's left and right edge."""
        advances = map(default_face().at(self.em).getlength, self.text)
        return list(pairwise(map(round, accumulate(advances, initial=self.left))))

    def polygon(self) -> tuple[tuple[float, float], ...]:
        """The em boxes, with the margin that a text detector would leave."""
        x0, x1 = self.left - 4, self.left + self.width + 4
        y0, y1 = self.top - 2, self.top + self.em + 3
        return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def lay_out(texts: Sequence[str], size: int, height: int | None = None) -> list[Line]:
    """Centre up to two lines on a picture `size` wide, and by default half as high."""
    require(len(texts) <= 2, f"the sign generator writes one or two lines, not {len(texts)}")
    face, lines = default_face(), []
    for row, text in enumerate(texts):
        text = " ".join(text.split())
        face.check_covers(text)
        ems = face.at(100).getlength(text) / 100
        em = min(LARGEST_EM, int((size - 2 * MARGIN) / max(ems, 1)))
        needed = math.ceil((ems * SMALLEST_EM + 2 * MARGIN) / 16) * 16
        require(
            em >= SMALLEST_EM,
            f"“{text}” needs a sign {needed} pixels wide; set generator.size={needed}, or a width",
        )
        width = round(face.at(em).getlength(text))
        middle = (height or size // 2) / 2 + (row - (len(texts) - 1) / 2) * LINE_PITCH
        lines.append(Line(text, em, (size - width) // 2, round(middle - em / 2), width))
    return lines


def draw_glyphs(
    lines: Sequence[Line], size: int, hint: float, height: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The true ink, and the same seen at `hint` pixels per em. Both [H, W] in [0, 1]."""
    height = height or size // 2
    ink, coarse = np.zeros((2, height, size), np.float32)
    for line in lines:
        mask = Image.new("L", (size, height))
        origin = line.left, line.baseline
        ImageDraw.Draw(mask).text(origin, line.text, 255, default_face().at(line.em), anchor="ls")
        ink += np.asarray(mask) / 255
        coarse += np.asarray(_coarsen(mask, line, line.em / hint)) / 255
    return ink.clip(0, 1), coarse.clip(0, 1)


def draw_in_face(lines: Sequence[Line], size: int, face: Face) -> np.ndarray:
    """The ink [H, W] in another typeface, each glyph centred where the usual one would be."""
    mask = Image.new("L", (size, size // 2))
    for line in lines:
        for character, (left, right) in zip(line.text, line.cells(), strict=True):
            font = (face if character in face.characters else default_face()).at(line.em)
            origin = round((left + right - font.getlength(character)) / 2), line.baseline
            ImageDraw.Draw(mask).text(origin, character, 255, font, anchor="ls")
    return np.asarray(mask, np.float32) / 255


def _coarsen(mask: Image.Image, line: Line, cell: float) -> Image.Image:
    """Average over a grid that starts at the line's corner, then interpolate back."""
    left, top = line.left % cell, line.top % cell
    columns, rows = int((mask.width - left) / cell), int((mask.height - top) / cell)
    box = left, top, min(left + columns * cell, mask.width), min(top + rows * cell, mask.height)
    grid = mask.resize((columns, rows), Image.Resampling.BOX, box)
    to_grid = 1 / cell, 0, -left / cell, 0, 1 / cell, -top / cell
    return grid.transform(mask.size, Image.Transform.AFFINE, to_grid, Image.Resampling.BILINEAR)
