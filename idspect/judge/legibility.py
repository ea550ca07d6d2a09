"""How well a glyph can be seen at all. Blur, smallness and faintness hide faults from any judge."""

import numpy as np

from common.ocr.engine import Symbol
from common.text.characters import is_ideograph
from idspect.judge.places import LocatedBox

# Legibility is one half at this contrast, of the colour channel's range, and at this many edges
# across a glyph. A letter has fewer strokes to tell apart.
HALF_CONTRAST, HALF_EDGES, LETTER_BONUS = 0.1, 4.5, 1.5
HALF_OF_USUAL = 0.3, 0.42  # and at these shares of the contrast and sharpness usual in its line
MARGIN = 0.1  # of the glyph's height, so that ground is in view above and below


def legibility(line: LocatedBox) -> dict[Symbol, float]:
    """From 0 to 1. It rises with contrast, size and sharpness, ever more slowly."""
    symbols = list(line.extents)
    contrast, slope, height = np.array([_measured(line, symbol) for symbol in symbols]).T
    is_glyph = np.array([is_ideograph(symbol.text or "一") for symbol in symbols])
    edges = height * slope * np.where(is_glyph, 1, LETTER_BONUS)
    values = _saturating(contrast / 255, HALF_CONTRAST, 4) * _saturating(edges, HALF_EDGES, 4)
    is_sign = np.array([not (symbol.text or "一").isalnum() for symbol in symbols])
    if not is_sign.all():
        for own, half in zip((contrast, slope), HALF_OF_USUAL, strict=True):
            usual = max(np.median(own[~is_sign]), 1e-6)
            values *= _saturating(np.where(is_sign, 1, own / usual), half, 6) * (1 + half**6)
    return dict(zip(symbols, values.clip(0, 1).tolist(), strict=True))


def _measured(line: LocatedBox, symbol: Symbol) -> tuple[float, float, float]:
    """Contrast, the share of it by which an edge rises in one pixel, and the height."""
    extent = line.extents[symbol]
    width, height = extent[2:] - extent[:2]
    margins = np.array([width, -height, -width, height]) * MARGIN  # without its neighbours' ink
    x0, y0, x1, y1 = (extent + margins).clip(0).astype(int)
    step = max(int(height // 96), 1)
    pixels = line.crop[y0:y1:step, x0 : x1 + 1 : step].astype(np.int16)
    if min(pixels.shape[:2]) < 3:
        return 0, 0, 0
    ranges = np.ptp(np.sort(pixels.reshape(-1, 3), axis=0)[[3, -4]], axis=0)
    channel, contrast = pixels[..., ranges.argmax()], max(int(ranges.max()), 1)
    # The steepest rise in each row and each column; the sharper way counts.
    rises = [np.abs(np.diff(channel, axis=axis)).max(axis) for axis in (0, 1)]
    steep = max(np.sort(rise)[-1 - len(rise) // 5] for rise in rises)
    return contrast, min(steep / contrast, 1), height / step


def _saturating(values: np.ndarray, half: float, power: int) -> np.ndarray:
    return 1 - 1 / (1 + (values / half) ** power)
