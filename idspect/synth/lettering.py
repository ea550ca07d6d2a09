"""Poster lettering: sound glyphs that look least like print."""

import cv2
import numpy as np

from common.seeds import pick
from idspect.synth import scene
from idspect.synth.wear import field

STYLES = "outlined", "hollow", "embossed", "coloured", "neon", "brushed", "extruded"
ZOOM = 2  # outlines are thinner than a pixel of the ink


def letter(ink: np.ndarray, boxes: np.ndarray, style: str, rng: np.random.Generator) -> np.ndarray:
    """Ink [H, W] with its glyphs' boxes [N, 4], to a picture [H, W, 3] of uint8."""
    size = ink.shape[::-1]
    ink = cv2.resize(ink, None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    ground, colour = scene.colour_pair(rng)
    picture = np.full((*ink.shape, 3), ground, np.float32)
    picture += scene.texture(ink.shape, rng) * rng.uniform(0, 20)
    fill = np.full_like(picture, colour)
    if style == "coloured" or rng.random() < 0.25:
        _vary_colours(fill, ground, boxes * ZOOM, rng)
    grown = _grown(ink, rng.integers(2, 5))
    if style == "outlined":
        rim = pick(rng, [np.zeros(3), np.full(3, 255), rng.uniform(0, 255, 3)])
        if np.abs(rim - colour).mean() < 50:
            rim = 255 - colour
        if rng.random() < 0.4:
            picture = _over(picture, rng.uniform(0, 255, 3), _grown(grown, rng.integers(2, 6)))
        picture = _over(picture, rim, grown)
    elif style == "hollow":
        ink = (grown - ink).clip(0, 1)
    elif style == "neon":
        picture = _over(picture * 0.3, rng.uniform(60, 255, 3), _glow(grown, rng))
        fill = 255 - (255 - fill) * rng.uniform(0, 0.4)
    elif style == "brushed":
        streaks = field(ink.shape, rng.uniform(1.5, 4), rng) * rng.uniform(0.05, 0.2)
        pressure = field(ink.shape, 24, rng) * 0.12
        soft = cv2.GaussianBlur(grown, (0, 0), 1.5) * (1 + streaks + pressure)
        ink = np.maximum((4 * soft - 2.6).clip(0, 1), ink * (0.85 + streaks).clip(0.3, 1))
    elif style in ("extruded", "embossed"):
        way, depth = rng.normal(0.5, 1, 2), int(rng.integers(2, 9))
        depth = min(depth, 3) if style == "embossed" else depth
        steps = (np.arange(1, depth + 1)[:, None] * way / np.linalg.norm(way)).round().astype(int)
        side = np.max([np.roll(ink, step, (0, 1)) for step in steps], axis=0)
        picture = _over(picture, pick(rng, [ground, colour]) * rng.uniform(0.2, 0.7), side)
        if style == "embossed":
            fill += (picture - fill) * pick(rng, [0, 0.5, 0.8, 1])
            slopes = np.gradient(cv2.GaussianBlur(ink, (0, 0), rng.uniform(1, 2.5)))
            light = np.tensordot(way / np.linalg.norm(way), slopes, 1)[..., None]
            picture, ink = _over(picture, fill, ink) + light * rng.uniform(350, 800), 0 * ink
    picture = _over(picture, fill, ink).clip(0, 255).astype(np.uint8)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _vary_colours(
    fill: np.ndarray, ground: np.ndarray, boxes: np.ndarray, rng: np.random.Generator
) -> None:
    """By glyph, from top to bottom, or in patches."""

    def legible() -> np.ndarray:
        colours = rng.uniform(0, 255, (4, 3))
        return colours[np.abs(colours - ground).sum(1).argmax()]

    kind = rng.integers(3)
    if kind == 0:
        for left in boxes[:, 0].clip(0).astype(int):
            fill[:, left:] = legible()
    else:
        rows = np.linspace(0, 1, len(fill))[:, None]
        share = rows if kind == 1 else (3 * field(fill.shape, rng.uniform(15, 50), rng)).clip(0, 1)
        fill += (legible() - fill) * share[..., None]


def _grown(ink: np.ndarray, reach: int | np.integer) -> np.ndarray:
    return cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(reach) + 1,) * 2))


def _glow(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (1.3 * cv2.GaussianBlur(ink, (0, 0), rng.uniform(2, 7))).clip(0, 1)


def _over(under: np.ndarray, colour: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return scene.blend(under.astype(np.float32), np.full(under.shape, colour, np.float32), mask)
