"""Looking for a target's text again and in other ways, for as long as some of it is lacking."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np

from common.ocr.bands import Band
from common.ocr.detection import Look
from common.ocr.engine import Ocr, TextBox, from_the_top
from common.ocr.matching import Match, match
from common.text.characters import is_ideograph

ASIDE, FARTHEST = 0.3, 2  # thicknesses of a line, from a glyph to the next one across it
Completion = Callable[[TextBox], TextBox]


def read_and_match(
    ocr: Ocr,
    pictures: Sequence[np.ndarray],
    targets: Sequence[Sequence[str]],
    complete: Completion = lambda box: box,
) -> list[Match]:
    """Without a target to say what to expect, the look is close. `complete` may add symbols."""
    matches: dict[int, Match] = {}
    for look in (*get_args(Look), None):
        numbers = [
            n
            for n, regions in enumerate(targets)
            if (matches[n].lacks_text if n in matches else regions or look == "close")
        ]
        chosen = [pictures[number] for number in numbers]
        if look:
            found = ocr.read(chosen, look=look)
        else:
            found = ocr.read_bands(chosen, [_crosswise(matches[n].boxes) for n in numbers])
        for number, boxes in zip(numbers, found, strict=True):
            new = match(list(map(complete, boxes)), targets[number])
            matches[number] = _better(matches.get(number), new, targets[number])
    return [matches[number] for number in range(len(pictures))]


def _better(old: Match | None, new: Match, regions: Sequence[str]) -> Match:
    """Where two looks found lines in one place, the one that spells more of the target stays."""
    if not old:
        return new
    pairs = (pair for found in (old, new) for pairs in found.regions for pair in pairs)
    worth = Counter(pair.mark.box for pair in pairs if pair.mark and pair.agrees)
    candidates = [*old.boxes, *(box for box in new.boxes if worth[box])]
    kept: dict[Band, TextBox] = {}
    earlier = set(old.boxes)
    for box in sorted(candidates, key=lambda box: -worth[box]):
        rivals = (x for x in kept.values() if (x in earlier) != (box in earlier))
        if not any(box.band.overlaps(rival.band) for rival in rivals):
            kept[box.band] = box
    merged = match([kept[band] for band in from_the_top(list(kept))], regions)
    return merged if merged.agreeing > old.agreeing else old


def _crosswise(boxes: Sequence[TextBox]) -> list[Band]:
    """Ideographs in a grid, read the other way: the detector cannot know rows from columns."""
    glyphs = [
        (box.band, np.array(symbol.place * box.band.length))
        for box in boxes
        for symbol in box.spelling.symbols
        if is_ideograph(symbol.text)
    ]
    middles = np.array([band.points(along, band.thickness / 2) for band, along in glyphs])
    following = {}
    for number, (band, along) in enumerate(glyphs):
        way = band.direction(along)
        onwards = way[::-1] * ((1, -1) if band.is_column else (-1, 1))  # rightwards, or downwards
        ahead, aside = np.array([onwards, way]) @ (middles - middles[number]).T / band.thickness
        near = np.flatnonzero((ahead > ASIDE) & (ahead < FARTHEST) & (np.abs(aside) < ASIDE))
        if len(near):
            following[number] = int(near[ahead[near].argmin()])
    bands = []
    for first in following.keys() - following.values():
        chain = [first]
        while chain[-1] in following and following[chain[-1]] not in chain:
            chain.append(following[chain[-1]])
        ends, size = middles[[first, chain[-1]]], np.median([glyphs[n][0].thickness for n in chain])
        way = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
        bands.append(Band(ends + np.outer([-0.5, 0.5], way * size), float(size)))
    return bands
