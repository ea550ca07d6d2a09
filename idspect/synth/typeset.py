"""Setting glyphs in a line and bending it. The result is an ink mask with each glyph's box."""

from collections.abc import Sequence

import cv2
import numpy as np

from idspect.synth.faces import CELL, Glyph

PAD = 24  # room around the line for warps and loose crops


def set_line(
    glyphs: Sequence[Glyph], vertical: bool, rng: np.random.Generator, tracking: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Ink [H, W] in [0, 1] and boxes [N, 4]. A column is set lying down, that is, transposed."""
    gap = rng.uniform(8, 36) if rng.random() < 0.12 else rng.uniform(0, 6)
    gap *= tracking
    bow = rng.uniform(-7, 7) if rng.random() < 0.1 else 0
    ink = np.zeros((CELL + 2 * PAD, len(glyphs) * (CELL + int(gap) + 1) + 3 * PAD), np.uint8)
    boxes, x = [], float(PAD)
    for glyph, place in zip(glyphs, np.linspace(-1, 1, len(glyphs)), strict=True):
        x0, y0, x1, y1 = glyph.box
        if vertical:
            x0, y0, x1, y1 = y0, x0, y1, x1
        left, top = round(x - x0), PAD + round(bow * (place**2 - 0.5))
        target = ink[top : top + CELL, left : left + CELL]
        np.maximum(target, glyph.ink.T if vertical else glyph.ink, out=target)
        boxes.append((left + x0, top + y0, left + x1, top + y1))
        x += x1 - x0 + gap
    return ink[:, : int(x) + PAD].astype(np.float32) / 255, np.array(boxes, np.float32)


def restyle(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary weight and roundness, as the next typeface would."""
    if rng.random() < 0.5:
        return ink
    soft = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.5, 1.0), sigmaY=rng.uniform(0.5, 1.0))
    # Thinning would erase a light face's hairlines, and fattening would fill a heavy one.
    stroke = float((soft * ink).sum() / (ink.sum() + 1e-6))
    edge = stroke * rng.uniform(0.6 if stroke > 0.75 else 0.3, 0.75)
    return ((soft - edge) * 3 + 0.5).clip(0, 1) * (soft > 0.02)


def add_neighbours(ink: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lines above and below, of which a loose crop catches the edges."""
    pitch = int(boxes[:, 3].max() - boxes[:, 1].min() + rng.uniform(2, 10))
    other = np.roll(ink[:, ::-1], rng.integers(-40, 40), axis=1)
    crowded = ink.copy()
    if rng.random() < 0.7:
        crowded[pitch:] += other[:-pitch]
    if rng.random() < 0.7:
        crowded[:-pitch] += other[pitch:]
    return crowded.clip(0, 1)


def warp_and_crop(
    ink: np.ndarray, boxes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Stretch, slant, tilt and wobble the line, and crop it as a text detector might."""
    stretch = np.exp(rng.uniform(-0.4, 0.3)) if rng.random() < 0.4 else 1
    slant = rng.uniform(-0.3, 0.2) if rng.random() < 0.25 else 0
    tilt = rng.normal(0, 4) / ink.shape[1]
    depth = rng.uniform(-0.2, 0.25) / ink.shape[1] if rng.random() < 0.25 else 0
    warp = np.array([[stretch, slant, 0], [tilt, 1, -ink.shape[0] / 2], [depth, 0, 1]])

    x0, y0, x1, y1 = boxes.T
    xm, ym = (x0 + x1) / 2, (y0 + y1) / 2
    sides = np.stack([x0, ym, xm, y0, x1, ym, xm, y1], axis=1).reshape(1, -1, 2)  # their middles
    boxes = cv2.perspectiveTransform(sides, warp).reshape(-1, 8)[:, [0, 3, 4, 7]]
    margins = rng.uniform(0, 11) * rng.uniform(0.3, 1.3, 4) - rng.uniform(0, 1.2, 4)
    corner = boxes[:, :2].min(0) - margins[:2]
    width, height = np.maximum(boxes[:, 2:].max(0) + margins[2:] - corner, 8).astype(int)
    warp = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]], [0, 0, 1]]) @ warp
    ink = cv2.warpPerspective(ink, warp, (width, height))

    if rng.random() < 0.6:  # moves components against each other, as other designs do
        grid = rng.normal(0, rng.uniform(0.4, 1.3), (4, max(width // 14, 2), 2)).astype(np.float32)
        source = cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
        source[..., 0] += np.arange(width)
        source[..., 1] += np.arange(height)[:, None]
        ink = cv2.remap(ink, source, None, cv2.INTER_LINEAR)
    return ink, (boxes - np.tile(corner, 2)).astype(np.float32)
