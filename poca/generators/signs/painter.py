"""Paints the signs that the embedded generator is pretrained on. Every glyph is intact.

Colours are [3] and pictures [H, W, 3], in [0, 1]; masks and textures are [H, W, 1].
"""

from functools import cache

import cv2
import numpy as np

from poca.generators.signs.style import COLOURS, Style

WALL = 2.5  # pixels of wall around the board


class _Canvas:
    def __init__(self, style: Style, ink: np.ndarray, rng: np.random.Generator) -> None:
        self.rng, self.shape = rng, ink.shape
        self.text = ink[..., None] ** 0.8
        self.board, self.ink = self._shade_of(style.board), self._shade_of(style.ink)
        self.depth, self.corners, self.x, self.y = _geometry(*ink.shape)
        self.picture = np.zeros((*ink.shape, 3), np.float32)

    def _shade_of(self, name: str) -> np.ndarray:
        shade = np.array(COLOURS[name]) / 255 * self.rng.uniform(0.85, 1.1)
        return (shade + self.rng.normal(0, 0.025, 3)).clip(0, 1).astype(np.float32)

    def noise(self, rows: int, columns: int) -> np.ndarray:
        grid = self.rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(grid, self.shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]

    def band(self, outer: float, inner: float) -> np.ndarray:
        """The ring between two distances from the board's edge."""
        return (self.depth - outer + 0.5).clip(0, 1) * (inner - self.depth + 0.5).clip(0, 1)

    def paint(self, mask: np.ndarray, colour: np.ndarray | float) -> None:
        self.picture += mask * (colour - self.picture)

    def emboss(self, mask: np.ndarray, height: float) -> None:
        """Light from the upper left; a negative height carves."""
        self.picture += height * (np.roll(mask, (-1, -1), (0, 1)) - np.roll(mask, (1, 1), (0, 1)))

    def studs(self, colour: float) -> None:
        heads = (2.6 - self.corners).clip(0, 1)
        self.paint(heads, colour)
        self.emboss(heads, 0.2)


@cache
def _geometry(height: int, width: int) -> tuple[np.ndarray, ...]:
    """Depth inside the rounded board, distance to the nearest stud, and x and y in [-1, 1]."""
    y, x = np.mgrid[:height, :width][..., None].astype(np.float32) + 0.5
    inset_x, inset_y = np.minimum(x, width - x) - WALL, np.minimum(y, height - y) - WALL
    radius = 6
    rounded = radius - np.hypot((radius - inset_x).clip(0), (radius - inset_y).clip(0))
    depth = np.where(np.minimum(inset_x, inset_y) < radius, rounded, np.minimum(inset_x, inset_y))
    return depth, np.hypot(inset_x - 8, inset_y - 8), 2 * x / width - 1, 2 * y / height - 1


def _rgb(*channels: float) -> np.ndarray:
    return np.array(channels, np.float32)


def _blur(mask: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(mask, (0, 0), sigma)[..., None]


def _wooden(c: _Canvas) -> None:
    grain = 0.09 * c.noise(36, 3) + 0.05 * c.noise(6, 4)
    stained = 0.75 * c.board + 0.25 * _rgb(0.6, 0.38, 0.2)
    c.picture += stained * (1 + grain)
    c.paint(0.3 * (np.abs(np.abs(c.y) - 0.34) < 0.013).astype(np.float32), 0.05)  # plank joints
    frame = c.band(0, 3.5)
    c.paint(frame, _rgb(0.4, 0.24, 0.12) * (1 + grain))
    c.emboss(frame, 0.1)
    c.studs(0.2)
    c.paint(0.35 * np.roll(c.text, (1, 1), (0, 1)), 0.6 * stained)
    c.paint(c.text, c.ink)


def _metal(c: _Canvas) -> None:
    sheen = np.exp(-(((c.x + 0.4 * c.y - c.rng.uniform(-0.6, 0.2)) / 0.35) ** 2))
    c.picture += c.board * (0.9 - 0.1 * c.y) + 0.16 * sheen + 0.015 * c.noise(60, 2)
    c.paint(c.band(0, 1.5), 0.75 - 0.2 * c.y)
    c.paint(c.band(3, 4.5), c.ink)
    c.studs(0.7)
    c.paint(c.text, c.ink)


def _neon(c: _Canvas) -> None:
    rows = np.arange(c.shape[0])[:, None, None]
    columns = np.arange(c.shape[1])[:, None] + 12 * (rows // 10 % 2)
    bricks = ((rows % 10 > 0) & (columns % 24 > 0)).astype(np.float32)
    c.picture += (0.03 + 0.3 * c.board) * (0.5 + 0.5 * bricks) * (1 + 0.1 * c.noise(8, 8))
    tubes = np.maximum(c.text, c.band(2.5, 4))
    light = c.ink / c.ink.max()
    c.picture += (
        light * (0.7 * _blur(tubes, 4) + 0.35 * _blur(tubes, 1.3)) * c.rng.uniform(0.7, 1.2)
    )
    c.paint(tubes, 0.45 + 0.55 * light)


def _chalkboard(c: _Canvas) -> None:
    c.picture += 0.4 * c.board + 0.08 + 0.04 * c.noise(4, 7).clip(0) + 0.01 * c.noise(30, 60)
    frame = c.band(0, 4.5)
    c.paint(frame, _rgb(0.72, 0.52, 0.3) * (1 + 0.07 * c.noise(30, 5)))
    c.emboss(frame, 0.12)
    c.paint(c.text * 0.95, 0.2 + 0.8 * c.ink)


def _stone(c: _Canvas) -> None:
    mottle = 0.035 * c.noise(5, 9) + 0.025 * c.noise(14, 28) + 0.02 * c.noise(40, 80)
    c.picture += 0.72 * c.board + 0.13 + mottle
    c.emboss(_blur(c.band(1.5, 1000), 1.2), 0.35)
    c.emboss(c.band(4.5, 6), -0.12)
    c.emboss(c.text, -0.1)
    c.paint(c.text, c.ink)


def _paper(c: _Canvas) -> None:
    c.picture += c.board * (1 + 0.02 * c.noise(3, 5) - 0.08 * (c.x**2 + c.y**2) / 2)
    c.paint(c.band(2, 3.5) + 0.7 * c.band(5, 5.8), c.ink)
    c.paint(c.text, c.ink)


_PAINTERS = {
    "wooden": _wooden,
    "metal": _metal,
    "neon": _neon,
    "chalkboard": _chalkboard,
    "stone": _stone,
    "paper": _paper,
}


def paint_sign(style: Style, ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    canvas = _Canvas(style, ink, rng)
    _PAINTERS[style.material](canvas)
    if style.material != "neon":
        wall = canvas.band(-1000, 0)
        canvas.paint(wall, _rgb(0.8, 0.78, 0.74) * (0.85 - 0.12 * canvas.y))
    # Signs are seen in all weathers: some look dim or hazy.
    haze = rng.uniform(0, 0.55) ** 2
    return (canvas.picture * (1 - haze) + haze * rng.uniform(0.2, 0.7)).clip(0, 1)
