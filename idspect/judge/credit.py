"""A picture's scores by place, for a trainer that teaches by the glyph."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import cast

import numpy as np

from common.ocr.layout import Mark
from common.ocr.matching import Match, Pair
from common.places import Patch, Place, Placed, around
from common.text.characters import is_ideograph
from idspect.judge.evidence import Claim
from idspect.judge.places import LocatedBox
from idspect.judge.results import FLAGGED_BELOW
from idspect.judge.verdicts import box_of, is_text
from idspect.judge.weighing import Scores

MESH_POINTS = 9  # along a run of letters, which may be arched


def placed(reward: float, match: Match, scores: Scores, credits: Scores) -> Placed:
    """A missing character's blame goes to its region, or else to the whole picture."""
    places, total = [], sum(bool(p.expected) for pairs in match.regions for p in pairs)
    for pairs in match.regions:
        region = around([box_of(pair.mark) for pair in pairs if pair.mark])
        for expected, mark in pairs:
            if expected and mark:
                claim = Claim(mark, expected)
                places.append(Place(box_of(mark), credits[claim], 1, scores[claim] < FLAGGED_BELOW))
            elif expected:
                places.append(Place(region, 0.0, 1 / (len(pairs) if region else total), True))
    inserted = [p.mark for pairs in match.regions for p in pairs if p.mark and not p.expected]
    stray = [mark for run in match.stray if is_text(run) for mark in run]
    patches = [patch for pairs in match.regions for patch in _patches(pairs)]
    passed = not inserted and not any(place.is_faulty for place in places)
    return Placed(reward, places, list(map(box_of, inserted + stray)), patches, passed)


def _patches(pairs: Sequence[Pair]) -> Iterator[Patch]:
    """One for each ideograph, and one for each run of other characters in a line."""
    lines = [pair.mark.box for pair in pairs if pair.mark]
    if not lines:
        return
    line, keys = lines[0], []
    for expected, mark in pairs:  # a missing character stays with the line before it
        line = mark.box if mark else line
        keys.append((line, is_ideograph(expected or (mark.text if mark else ""))))
    for (_, are_glyphs), run in groupby(zip(keys, pairs, strict=True), lambda x: x[0]):
        own = [pair for _, pair in run]
        marks, text = [p.mark for p in own if p.mark], "".join(p.expected or "" for p in own)
        if are_glyphs:
            yield from (Patch(_glyph_mesh(mark), c) for c, mark in own if c and mark)
        elif marks and any(map(str.isalnum, text)):
            yield Patch(_run_mesh(marks), text)


def _glyph_mesh(mark: Mark) -> np.ndarray:
    line = cast(LocatedBox, mark.box)
    x0, y0, x1, y1 = line.extents[mark.symbol]
    mesh = line.in_picture_at(np.array([[x0, x1]] * 2), np.array([[y0] * 2, [y1] * 2]))
    return np.rot90(mesh, -1).copy() if line.is_column else mesh


def _run_mesh(marks: Sequence[Mark]) -> np.ndarray:
    """At a line's ends it reaches as far as the crop, since OCR may have skipped a letter there."""
    line = cast(LocatedBox, marks[0].box)
    height, width, _ = line.crop.shape
    symbols, first, last = list(line.extents), marks[0].symbol, marks[-1].symbol
    start = 0 if first == symbols[0] else line.extents[first][0]
    end = width if last == symbols[-1] else line.extents[last][2]
    along = np.linspace([start] * 2, [end] * 2, MESH_POINTS, axis=1)
    return line.in_picture_at(along, np.array([[0], [height]]))
