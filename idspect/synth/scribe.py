"""Writing a line's ideographs in one hand, well or with faults."""

from dataclasses import dataclass

import numpy as np

from common.seeds import pick
from common.text.fonts import Face
from idspect.synth.damage import INVENTED, STROKE_DAMAGE, SWAPPED, harm_strokes, invent, swap
from idspect.synth.faces import Glyph
from idspect.synth.sketches import Sketch, StrokeSketch
from idspect.synth.strokes import StrokeData

KIND_SHARES = {
    "missing": 0.3,
    "extra": 0.13,
    "merged": 0.11,
    "broken": 0.1,
    "displaced": 0.12,
    SWAPPED: 0.07,
    INVENTED: 0.17,
}
REPEATED_HARM = 0.12  # the chance of one more harm to the same glyph
TRIES, DONORS = 2, 5


@dataclass(frozen=True)
class Scribe:
    face: Face
    strokes: StrokeData
    pen: int | None = None  # see StrokeSketch; None writes in the font

    def sketch(self, character: str) -> Sketch:
        anatomy = self.strokes.anatomy(character)
        if anatomy and self.pen is not None:
            return StrokeSketch.from_anatomy(character, anatomy, self.pen)
        return Sketch.from_face(self.face, character, anatomy)

    def harm(
        self, sketch: Sketch, kinds: list[str], donors: list[str], rng: np.random.Generator
    ) -> Glyph | None:
        """Only stroke damage comes in several `kinds`. An invented glyph borrows from a donor."""
        lexicon = self.strokes.lexicon
        if kinds[0] == SWAPPED:
            return swap(sketch, lexicon)
        if kinds[0] == INVENTED:
            layout = lexicon.tokens(sketch.character)[0]
            fitting = [c for c in donors if c in self.strokes.characters]
            fitting = [c for c in fitting if lexicon.tokens(c)[0] == layout]
            return invent(
                sketch, map(self.sketch, rng.permutation(fitting)[:DONORS].tolist()), lexicon
            )
        return harm_strokes(sketch, kinds, lexicon, rng)

    def write(
        self, character: str, damage_share: float, donors: list[str], rng: np.random.Generator
    ) -> Glyph | None:
        """None if the font leaves the character blank."""
        sketch = self.sketch(character)
        if not sketch.ink.any():
            return None
        for _ in range(TRIES if rng.random() < damage_share else 0):
            kinds = [str(rng.choice(list(KIND_SHARES), p=list(KIND_SHARES.values())))]
            while rng.random() < REPEATED_HARM:
                kinds.append(pick(rng, list(STROKE_DAMAGE)))
            if glyph := self.harm(sketch, kinds, donors, rng):
                return glyph
        return sketch.glyph()
