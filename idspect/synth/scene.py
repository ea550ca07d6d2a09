"""Turning an ink mask into a photograph: colours, textures, effects, and a poor camera."""

import cv2
import numpy as np


def paint(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ink [H, W] to a picture [H, W, 3] of uint8."""
    ground, colour = colour_pair(rng)
    contrast = float(np.abs(colour - ground).mean())
    picture = np.full((*ink.shape, 3), ground, np.float32)
    if rng.random() < 0.5:
        picture += texture(ink.shape, rng) * contrast * rng.uniform(0.03, 0.22)
    if rng.random() < 0.25:
        _add_clutter(picture, ground, colour, rng)
    if rng.random() < 0.3:
        shade = np.clip(ground + rng.uniform(-1, 0.6) * (colour - ground), 0, 255)
        shade = shade if rng.random() < 0.6 else rng.uniform(0, 255, 3)
        picture = blend(picture, np.full_like(picture, shade), _effect(ink, rng))
    fill = np.full_like(picture, colour)
    if rng.random() < 0.3:
        fill += texture(ink.shape, rng) * contrast * rng.uniform(0.05, 0.2)
    return blend(picture, fill, ink).clip(0, 255).astype(np.uint8)


def blend(under: np.ndarray, over: np.ndarray, mask: np.ndarray) -> np.ndarray:
    mask = np.asarray(mask, np.float32)
    return cv2.blendLinear(under, over, 1 - mask, mask)


def colour_pair(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    while True:
        greys, colours = rng.uniform(0, 255, (2, 1)), rng.uniform(0, 255, (2, 3))
        pair = greys + (colours - greys) * rng.uniform(0, 1.3, (2, 1)).clip(0, 1)
        if abs((pair[0] - pair[1]) @ (0.3, 0.59, 0.11)) > 45:  # legible
            return pair[0], pair[1]


def texture(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise from gradients to grain, mostly in brightness."""
    rows, columns = (2 + np.array(shape) / np.exp(rng.uniform(0.7, 4.5, 2))).astype(int)
    grid = rng.normal(0, 1, (rows, columns, 1)) + rng.normal(0, 0.6, (rows, columns, 3))
    return cv2.resize(grid.astype(np.float32), shape[::-1])


def _add_clutter(
    picture: np.ndarray, ground: np.ndarray, colour: np.ndarray, rng: np.random.Generator
) -> None:
    height, width, _ = picture.shape
    for _ in range(rng.integers(1, 5)):
        tint = ground + rng.uniform(-0.5, 0.4) * (colour - ground) + rng.normal(0, 12, 3)
        start, end = rng.integers(0, (width, height), (2, 2)).tolist()
        cv2.line(picture, start, end, tint.tolist(), int(rng.choice([1, 2, 3, 12, 30])))
    if rng.random() < 0.4:  # a table's rule or a sign's border
        row = int(rng.choice([0, 1, height - 2, height - 1]))
        cv2.line(picture, (0, row), (width, row), colour.tolist(), int(rng.integers(1, 3)))


def _effect(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask of an outline, glow, shadow or extrusion."""
    kind, reach = rng.integers(4), int(rng.integers(1, 4))
    if kind == 0:
        return cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2))
    if kind == 1:
        return (2 * cv2.GaussianBlur(ink, (0, 0), reach + 0.5)).clip(0, 1)
    down, right = rng.choice([-1, 0, 1, 1], 2)
    copies = [np.roll(ink, (down * step, right * step), (0, 1)) for step in range(1, reach + 1)]
    return cv2.GaussianBlur(copies[-1], (0, 0), 1) if kind == 2 else np.max(copies, axis=0)


def photograph(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur, shrink, add grain and compress. The result may be smaller."""
    if rng.random() < 0.3:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.4), rng.uniform(0.4, 1.4))
    if rng.random() < 0.6:
        scale = np.exp(rng.uniform(np.log(0.33), 0))  # down to 12 pixels a glyph
        method = cv2.INTER_AREA if scale < 0.5 or rng.random() < 0.7 else cv2.INTER_LINEAR
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=method)
    if rng.random() < 0.3:
        grain = rng.standard_normal((*picture.shape[:2], 1), np.float32) * rng.uniform(1, 7)
        picture = (picture + grain).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))
        picture = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR)
    return picture
