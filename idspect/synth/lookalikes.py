"""Characters that are easily taken for each other, such as 天 and 夭, and blends of two."""

from collections.abc import Sequence

import cv2
import numpy as np

from common.text.fonts import default_face
from common.text.spelling import accepted
from idspect.synth.faces import CELL, Fault, Glyph, draw_ink
from idspect.synth.repainter import differs

LOOKALIKE, GRAFTED = "lookalike", "grafted"
NEAREST = 12


def find_lookalikes(characters: Sequence[str]) -> dict[str, list[str]]:
    """For each character, those whose blurred glyphs correlate best with its own."""
    inks = (
        cv2.resize(draw_ink(default_face(), c), (19, 19), None, 0, 0, cv2.INTER_AREA)
        for c in characters
    )
    rows = np.array([ink.ravel() for ink in inks], np.float32)
    rows -= rows.mean(0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    found = {}
    for character, row in zip(characters, rows, strict=True):
        likeness = rows @ row
        nearest = np.argpartition(-likeness, NEAREST)[:NEAREST]
        ranked = (characters[index] for index in nearest[np.argsort(-likeness[nearest])])
        found[character] = [other for other in ranked if other not in accepted(character)]
    return found


def graft(glyph: Glyph, donor: Glyph, rng: np.random.Generator) -> Glyph | None:
    """One side or corner comes from the donor. Blobs of ink that lie mostly there go whole."""
    left, top, width, height = cv2.boundingRect(glyph.ink)
    cuts = (top, left) + rng.uniform(0.3, 0.7, 2) * (height, width)
    sides = (np.indices((CELL, CELL)) > cuts[:, None, None]) ^ (rng.random((2, 1, 1)) < 0.5)
    area = (*sides, sides.all(0))[rng.integers(3)]
    ink = np.maximum(
        glyph.ink * ~_blobs_in(glyph.ink, area), donor.ink * _blobs_in(donor.ink, area)
    )
    return Glyph(ink, glyph.box, Fault(GRAFTED, None)) if differs(ink, glyph.ink) else None


def _blobs_in(ink: np.ndarray, area: np.ndarray) -> np.ndarray:
    count, blobs = cv2.connectedComponents((ink > 40).astype(np.uint8))
    shares = np.bincount(blobs.ravel(), area.ravel(), count) / np.bincount(blobs.ravel()).clip(1)
    is_clear = (np.abs(shares - 0.5) > 0.25) & (np.arange(count) > 0)
    return np.where(is_clear[blobs], shares[blobs] > 0.5, area)
