"""Ideographs drawn large enough to take apart, from a font or from stroke outlines."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from common.text.fonts import Face
from idspect.synth.faces import CELL, EM, Box, Fault, Glyph, draw_ink, ideograph_box
from idspect.synth.skeleton import split_off_stroke
from idspect.synth.strokes import Anatomy

ZOOM = 2
_FRACTION_BITS = 4  # OpenCV draws at fixed-point coordinates
_MARGIN = (CELL - EM) / 2


@dataclass(frozen=True)
class Sketch:
    """A font's glyph."""

    character: str
    ink: np.ndarray  # [ZOOM · CELL, ZOOM · CELL] uint8
    box: Box
    anatomy: Anatomy | None

    @classmethod
    def from_face(cls, face: Face, character: str, anatomy: Anatomy | None) -> "Sketch":
        return cls(character, draw_ink(face, character, ZOOM), ideograph_box(face), anatomy)

    def split_off_stroke(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return split_off_stroke(self.ink, rng)

    def parts_under(self, mask: np.ndarray) -> np.ndarray:
        """The anatomy's part at each non-zero pixel of `mask`."""
        assert self.anatomy
        left, top, width, height = cv2.boundingRect(self.ink)
        return self.anatomy.parts_at((np.argwhere(mask)[:, ::-1] - (left, top)) / (width, height))

    def glyph(self, ink: np.ndarray | None = None, fault: Fault | None = None) -> Glyph:
        ink = self.ink if ink is None else ink
        return Glyph(cv2.resize(ink, (CELL, CELL), interpolation=cv2.INTER_AREA), self.box, fault)


@dataclass(frozen=True)
class StrokeSketch(Sketch):
    """A glyph from the stroke data, whose strokes come off cleanly."""

    pen: int  # its width in pixels; 0 fills the brush's outlines

    @classmethod
    def from_anatomy(cls, character: str, anatomy: Anatomy, pen: int) -> "StrokeSketch":
        ink = _draw(anatomy, range(len(anatomy.medians)), pen)
        low, high = _MARGIN + 0.06 * EM, _MARGIN + 0.94 * EM
        return cls(character, ink, (low, low, high, high), anatomy, pen)

    def split_off_stroke(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        assert self.anatomy
        first, *rest = rng.permutation(len(self.anatomy.medians))
        return _draw(self.anatomy, [first], self.pen), _draw(self.anatomy, rest, self.pen)


def _draw(anatomy: Anatomy, strokes: Iterable[int], pen: int) -> np.ndarray:
    ink = np.zeros((ZOOM * CELL,) * 2, np.uint8)
    for stroke in strokes:
        shape = (anatomy.medians if pen else anatomy.outlines)[stroke]
        points = ((shape * EM + _MARGIN) * ZOOM * 2**_FRACTION_BITS).astype(np.int32)
        if pen:
            cv2.polylines(ink, [points], False, 255, pen, cv2.LINE_AA, _FRACTION_BITS)
        else:
            cv2.fillPoly(ink, [points], 255, cv2.LINE_8, _FRACTION_BITS)
    return ink
