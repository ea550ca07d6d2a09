"""What was read, as pieces of line, and how naturally a reader goes on from one to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from common.ocr.bands import bounds
from common.ocr.engine import Symbol, TextBox
from common.text.characters import is_ideograph

# In tenths of what a matched character earns.
NEXT_IN_ROW, NEXT_LINE, FURTHER_ON, OUT_OF_ORDER, NEVER = 1, 2, 10, 120, 10**6
SPACE_ABOVE, GUTTER_ABOVE = 1.45, 1.9  # between two symbols' middles, in ideographs


@dataclass(frozen=True, eq=False)
class Mark:
    """A symbol in its line."""

    box: TextBox
    symbol: Symbol
    starts_word: bool

    @property
    def text(self) -> str:
        return self.symbol.text

    @property
    def rough_box(self) -> tuple[int, int, int, int]:
        """From OCR's frames alone."""
        band = self.box.band
        reach = band.thickness * (0.4 if is_ideograph(self.text) else 0.2)
        along = self.symbol.place * band.length + reach * np.array([-1, 1, 1, -1])
        return bounds(band.points(along, band.thickness * np.array([0, 0, 1, 1])))


def pieces_of(box: TextBox) -> list[list[Mark]]:
    """A line without its spaces, cut at wide gaps: the detector joins neighbouring signs."""
    symbols, band = box.spelling.symbols, box.band
    steps = [
        b.place - a.place for a, b in pairwise(symbols) if all(map(is_ideograph, (a.text, b.text)))
    ]
    pitch = float(np.median(steps)) if len(steps) > 1 else 0.85 * band.thickness / band.length
    pieces: list[list[Mark]] = []
    after_space = False
    for symbol in symbols:
        if not symbol.text.isspace():
            step = (symbol.place - pieces[-1][-1].symbol.place) / pitch if pieces else np.inf
            if step > GUTTER_ABOVE:
                pieces.append([])
            pieces[-1].append(Mark(box, symbol, after_space or bool(step > SPACE_ABOVE)))
        after_space = symbol.text.isspace()
    return pieces


def jump_costs(pieces: Sequence[Sequence[Mark]]) -> np.ndarray:
    """[P, P]: of going on from the end of one piece to the start of another."""
    bands = [piece[0].box.band for piece in pieces]
    places = [
        np.array([piece[0].symbol.place, piece[-1].symbol.place]) * band.length
        for piece, band in zip(pieces, bands, strict=True)
    ]
    placed = list(zip(bands, places, strict=True))
    ends = np.array([band.points(along, band.thickness / 2) for band, along in placed])  # [P, 2, 2]
    ways = np.array([band.direction(along[1]) for band, along in placed])
    sizes = np.array([band.thickness for band in bands])

    # Each other piece's two ends, seen from this one's last symbol: [P, P, 2].
    apart = (ends[None] - ends[:, None, 1:]) / np.maximum.outer(sizes, sizes)[..., None, None]
    ahead = np.einsum("abek,ak->abe", apart, ways)
    below = np.einsum("abek,ak->abe", apart, ways[:, ::-1] * (-1, 1))
    own_start = np.einsum("ak,ak->a", ends[:, 0] - ends[:, 1], ways) / sizes

    is_level = np.abs(below[..., 0]) < np.where(ahead[..., 0] < 2, 0.7, 0.5)
    in_row = is_level & (ahead[..., 0] > 0.1)
    overlaps = (ahead.min(2) < 1) & (ahead.max(2) > own_start[:, None] - 1)
    drop = below.mean(2)
    is_column = np.array([band.is_column for band in bands])
    drop = np.where(np.outer(is_column, is_column), np.abs(drop) + (drop < 0) / 2, drop)
    is_lower = (drop > 0.4) & ~in_row

    costs = np.where(in_row | is_lower, FURTHER_ON, OUT_OF_ORDER)
    costs[np.outer(in_row.any(1), in_row.any(0)) & ~overlaps & ~in_row] = OUT_OF_ORDER  # a table
    costs[_nearest(is_lower & overlaps, drop, 0.4)] = NEXT_LINE
    costs[_nearest(in_row, ahead[..., 0], 0)] = NEXT_IN_ROW
    np.fill_diagonal(costs, NEVER)
    return costs


def _nearest(allowed: np.ndarray, distances: np.ndarray, slack: float) -> np.ndarray:
    return allowed & (distances <= np.where(allowed, distances, np.inf).min(1)[:, None] + slack)
