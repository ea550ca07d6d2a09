"""Pairs of pictures that differ in one glyph, which is intact in one and damaged in the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from common.seeds import pick, rng_for
from common.text.fonts import Face
from idspect.synth.faces import Glyph
from idspect.synth.lines import render
from idspect.synth.scribe import Scribe
from idspect.synth.strokes import StrokeData

CHARACTERS, BORDER = 4, 24


@dataclass(frozen=True)
class Pair:
    intact: Image.Image
    damaged: Image.Image
    text: str
    centre: np.ndarray  # x and y of the damaged glyph


def draw_pair(
    kind: str,
    characters: str,
    faces: Sequence[Face],
    strokes: StrokeData,
    number: int,
    times: int = 1,
) -> Pair:
    """Black on white. Stroke damage may be done several `times` to the one glyph."""
    rng = rng_for("pair", kind, number)
    face = faces[number % len(faces)]
    scribe, place = Scribe(face, strokes), number // len(faces) % CHARACTERS
    harmed = None
    while not harmed:
        text = [pick(rng, characters) for _ in range(CHARACTERS)]
        harmed = scribe.harm(scribe.sketch(text[place]), [kind] * times, list(characters), rng)

    def draw(glyphs: list[Glyph]) -> tuple[Image.Image, np.ndarray]:
        spelled = list(zip(text, glyphs, strict=True))
        line = render(spelled, face, False, True, rng_for("pair", number))
        centre = line.boxes[place].reshape(2, 2).mean(0) + BORDER
        return ImageOps.expand(Image.fromarray(line.picture), BORDER, "white"), centre

    glyphs = [scribe.sketch(character).glyph() for character in text]
    intact, centre = draw(glyphs)
    glyphs[place] = harmed
    return Pair(intact, draw(glyphs)[0], "".join(text), centre)
