"""The fonts that IDSynth draws with."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from common.errors import InputError, require
from common.places import Box
from common.text.fonts import FONT_FOLDER, Face, default_face

EM = 40  # pixels
CELL = 56  # side of the square that one glyph is drawn in
_ORIGIN = 8, 42
_PROBE = "国东鹰永"  # together they fill a face's usual ink box
_OTHER_REGIONS = (" JP", " KR", " TC", " HK", " TW")


def find_faces(folder: str | None) -> list[Face]:
    """The bundled face, and the first face of each font file that has Chinese glyphs."""
    require(folder is None or Path(folder).is_dir(), f"fonts: {folder} is not a folder")
    faces = [default_face()]
    for path in sorted(Path(folder or FONT_FOLDER).rglob("*.[oOtT][tT][fFcC]")):
        try:
            face = Face(path)
            # Labels are mainland forms, and a pan-CJK collection starts with another region's.
            while face.family.endswith(_OTHER_REGIONS) and path.suffix.lower().endswith("c"):
                face = Face(path, face.index + 1)
        except OSError:
            raise InputError(f"{path} is not a font with a mainland-Chinese face") from None
        if face.characters.issuperset(_PROBE) and not face.family.endswith(_OTHER_REGIONS):
            faces.append(face)
    return faces


@dataclass(frozen=True)
class Fault:
    kind: str
    tokens: list[str] | None  # what the glyph now spells; None if that is not known


@dataclass(frozen=True)
class Glyph:
    ink: np.ndarray  # [CELL, CELL] uint8
    box: Box  # the room it takes
    fault: Fault | None = None


def draw_glyph(face: Face, character: str, is_ideograph: bool) -> Glyph | None:
    """None if the face lacks the character or leaves it blank: never a missing-glyph box."""
    if character not in face.characters:
        return None
    ink = draw_ink(face, character)
    if not ink.any() and character != " ":
        return None
    x0, y0, x1, y1 = ideograph_box(face)
    if not is_ideograph:
        x0, x1 = _ORIGIN[0] + 1, _ORIGIN[0] + face.at(EM).getlength(character) - 1
    return Glyph(ink, (x0, y0, x1, y1))


def draw_ink(face: Face, character: str, zoom: int = 1) -> np.ndarray:
    cell, origin = Image.new("L", (zoom * CELL,) * 2), (zoom * _ORIGIN[0], zoom * _ORIGIN[1])
    ImageDraw.Draw(cell).text(origin, character, 255, face.at(zoom * EM), anchor="ls")
    return np.asarray(cell)


@cache
def ideograph_box(face: Face) -> Box:
    """One box for all of a face's ideographs, since the ink box of 一 would be a sliver."""
    probes = _PROBE if face.characters.issuperset(_PROBE) else "Hg"  # a Latin face
    rows, columns = np.nonzero(np.max([draw_ink(face, probe) for probe in probes], axis=0) > 100)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
