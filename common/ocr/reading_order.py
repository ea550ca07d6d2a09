"""From a detector's boxes, in any order, to one text in the target's order, as the paper needs."""

from collections.abc import Sequence

import numpy as np

from common.text.alignment import align
from common.text.characters import normalize

MAX_GAP = 2.5  # line thicknesses, between two boxes of one line
SQUARE = 1.25  # a box no more oblong than this is one glyph
X, Y = 0, 1


def join_lines(quads: Sequence[np.ndarray]) -> list[list[int]]:
    """Indices of the boxes in each line, left to right, or column, top to bottom."""
    if not len(quads):
        return []
    low, high = np.min(quads, axis=1), np.max(quads, axis=1)  # [N, 2]
    size = high - low
    neighbours = []
    for along, across in [(X, Y), (Y, X)]:
        fits = size[:, across] < SQUARE * size[:, along]  # a lone glyph fits either way
        thickness = size[:, across].clip(1)
        shared = np.minimum.outer(*[high[:, across]] * 2) - np.maximum.outer(*[low[:, across]] * 2)
        gaps = (low[None, :, along] - high[:, None, along]) / np.minimum.outer(thickness, thickness)
        level = shared > 0.5 * np.maximum.outer(thickness, thickness)
        follows = level & np.outer(fits, fits) & (gaps > -0.6) & (gaps < MAX_GAP)
        neighbours += [(gaps[a, b], along, *low[a], *low[b], a, b) for a, b in np.argwhere(follows)]

    lines = [[index] for index in range(len(quads))]  # by box; joined boxes share one list
    direction: dict[int, int] = {}
    for _, along, *_, a, b in sorted(neighbours):  # the nearest first
        first, second = lines[a], lines[b]
        agrees = direction.get(a, along) == direction.get(b, along) == along
        if agrees and first is not second and first[-1] == a and second[0] == b:
            first += second
            for index in first:
                lines[index], direction[index] = first, along
    distinct = [line for index, line in enumerate(lines) if line[0] == index]
    return sorted(distinct, key=lambda line: (*low[line[0], ::-1], *high[line[0]]))


def in_target_order(lines: Sequence[str], target: str) -> tuple[str, str]:
    """The normalised lines that belong to `target`, joined in its order, and the stray rest."""
    lines = [normalize(line) for line in lines]
    spans = list(zip(align(lines, normalize(target)), lines, strict=True))
    placed = sorted((span.start, span.end, line) for span, line in spans if span)
    return "".join(line for *_, line in placed), "".join(line for span, line in spans if not span)
