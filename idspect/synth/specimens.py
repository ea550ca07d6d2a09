"""Lines as generators draw them, for the verifier: real words in poster lettering, with faults."""

import string
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from common.errors import InputError
from common.seeds import pick
from common.text.characters import gb2312, is_ideograph
from common.text.fonts import Face, default_face
from idspect.synth import scene, typeset, wear
from idspect.synth.damage import INVENTED, STROKE_DAMAGE, SWAPPED
from idspect.synth.faces import Fault, Glyph, draw_glyph
from idspect.synth.lettering import STYLES, letter
from idspect.synth.lookalikes import LOOKALIKE, find_lookalikes, graft
from idspect.synth.repainter import REPAINTED, Repainter
from idspect.synth.scribe import Scribe
from idspect.synth.strokes import StrokeData

SOUND, STROKES, EXCHANGED = "sound", "strokes", "exchanged"
FAULT_SHARES = {REPAINTED: 0.35, STROKES: 0.3, EXCHANGED: 0.2, LOOKALIKE: 0.15}
KINDS = SOUND, *FAULT_SHARES
LATIN = string.ascii_letters + string.digits
LATIN_LINES, COLUMNS, PEN_LINES = 0.22, 0.12, 0.12
WORDS = 30_000


class Specimen(NamedTuple):
    picture: np.ndarray  # [H, W, 3] uint8; a column lies on its side, as OCR sees it
    text: str
    kinds: list[str]  # for each character but spaces
    vertical: bool


class Specimens:
    def __init__(self, strokes: StrokeData, repainter: Repainter) -> None:
        try:
            from wordfreq import top_n_list
        except ImportError:
            raise InputError("the verifier's examples need `pip install wordfreq`") from None
        self.strokes, self.repainter = strokes, repainter
        self.chinese = [w for w in top_n_list("zh", WORDS) if all(map(is_ideograph, w))]
        self.english = [w for w in top_n_list("en", WORDS) if w.isalpha() and w.isascii()]
        self.rare = _rare_characters()
        self.lookalikes = find_lookalikes(gb2312() + self.rare) | find_lookalikes(LATIN)

    def draw(
        self,
        faces: Sequence[Face],
        rng: np.random.Generator,
        through_vae: Callable[[np.ndarray], np.ndarray] | None = None,
        pens: bool = True,
    ) -> Specimen:
        """With `pens`, some lines are written from the stroke data, and not in their face."""
        is_latin = rng.random() < LATIN_LINES
        vertical = not is_latin and rng.random() < COLUMNS
        faces = [face for face in faces if ("a" if is_latin else "永") in face.characters]
        family = pick(rng, sorted({face.family.split(" Light")[0][:10] for face in faces}))
        face = pick(rng, [face for face in faces if face.family.startswith(family)])
        pen = pick(rng, (0, 0, 3, 4, 5, 6)) if pens and rng.random() < PEN_LINES else None
        scribe, share = Scribe(face, self.strokes, pen), pick(rng, (0.1, 0.3, 0.5, 0.7))
        text = self._english(rng) if is_latin else self._chinese(rng, mixed=not vertical)
        drawn = [(c, *self._write(c, scribe, share, rng)) for c in text]
        drawn = [(character, glyph, kind) for character, glyph, kind in drawn if glyph]
        glyphs = [glyph for _, glyph, _ in drawn if glyph]
        if not any(glyph.ink.any() for glyph in glyphs):
            return self.draw(faces, rng, through_vae, pens)
        picture = _render(_tight(glyphs) if is_latin else glyphs, vertical, is_latin, rng)
        picture = through_vae(picture) if through_vae else _degrade(picture, rng)
        kinds = [kind for character, _, kind in drawn if character != " "]
        return Specimen(picture, "".join(character for character, *_ in drawn), kinds, vertical)

    def _chinese(self, rng: np.random.Generator, mixed: bool) -> str:
        """Words, since OCR forgives most where it can guess."""
        parts = []
        for _ in range(rng.integers(1, 8)):
            choice = rng.random()
            if choice < 0.12:
                parts.append(pick(rng, pick(rng, [gb2312(), gb2312(2), self.rare])))
            elif choice < 0.2 and mixed:
                parts.append(pick(rng, ["，", "！", "、", _number(rng), self._word(rng)]))
            else:
                parts.append(self.chinese[int(len(self.chinese) * rng.random() ** 3)])
        return "".join(parts)

    def _english(self, rng: np.random.Generator) -> str:
        count = rng.integers(1, 4)
        text = " ".join(
            _number(rng) if rng.random() < 0.18 else self._word(rng) for _ in range(count)
        )
        return pick(rng, [text, text, text.title(), text.upper(), text.upper()])

    def _word(self, rng: np.random.Generator) -> str:
        return self.english[int(len(self.english) * rng.random() ** 3)]

    def _write(
        self, character: str, scribe: Scribe, share: float, rng: np.random.Generator
    ) -> tuple[Glyph | None, str]:
        sound = _glyph(character, scribe)
        if sound and character in self.lookalikes and rng.random() < share:
            kind = str(rng.choice(list(FAULT_SHARES), p=list(FAULT_SHARES.values())))
            for _ in range(2):
                if glyph := self.harm(character, sound, kind, scribe, rng):
                    return glyph, kind
        return sound, SOUND

    def harm(
        self, character: str, sound: Glyph, kind: str, scribe: Scribe, rng: np.random.Generator
    ) -> Glyph | None:
        others = self.lookalikes[character]
        if kind == REPAINTED:
            once = self.repainter.repaint(sound, rng)
            return self.repainter.repaint(once, rng) if once and rng.random() < 0.2 else once
        if kind == STROKES:
            harms = [pick(rng, [*STROKE_DAMAGE, "missing", "extra"])]
            glyph = scribe.harm(scribe.sketch(character), harms, [], rng)
            return glyph and replace(glyph, box=sound.box)
        if kind == EXCHANGED and is_ideograph(character) and rng.random() < 0.5:
            harms = [pick(rng, [SWAPPED, INVENTED, INVENTED])]
            donors = [pick(rng, gb2312(1)) for _ in range(8)]
            if glyph := scribe.harm(scribe.sketch(character), harms, [*others, *donors], rng):
                return glyph
        other = _glyph(others[int(len(others) * rng.random() ** 2)], scribe)
        if not other or np.array_equal(other.ink, sound.ink):
            return None
        is_graft = kind == EXCHANGED
        return graft(sound, other, rng) if is_graft else replace(other, fault=Fault(kind, None))


def _rare_characters() -> str:
    """Big5's common characters that GB 2312 lacks, which are mostly traditional forms."""
    cells = (bytes([row, cell]) for row in range(0xA4, 0xC6) for cell in range(0x40, 0xFF))
    found = {cell.decode("big5", "replace")[0] for cell in cells} & default_face().characters
    return "".join(sorted(filter(is_ideograph, found - set(gb2312()))))


def _number(rng: np.random.Generator) -> str:
    digits = str(int(10 ** rng.uniform(0, 4.3)))
    return pick(rng, ["{}", "{}", "{}%", "${}", "{}.99", "{}:30"]).format(digits)


def _glyph(character: str, scribe: Scribe) -> Glyph | None:
    """From a sketch, as damaged glyphs are, so that its edges do not give the label away."""
    if not (plain := draw_glyph(scribe.face, character, is_ideograph(character))):
        return None
    glyph = scribe.sketch(character).glyph()
    return glyph if is_ideograph(character) else replace(glyph, box=plain.box)


def _tight(glyphs: list[Glyph]) -> list[Glyph]:
    """A detector crops Latin to its ink, not to the height of ideographs."""
    _, top, _, height = cv2.boundingRect(np.max([glyph.ink for glyph in glyphs], axis=0))
    return [replace(g, box=(g.box[0], top, g.box[2], top + height)) for g in glyphs]


def _render(
    glyphs: list[Glyph], vertical: bool, is_latin: bool, rng: np.random.Generator
) -> np.ndarray:
    ink, boxes = typeset.set_line(glyphs, vertical, rng, tracking=0.4 if is_latin else 1)
    if rng.random() < 0.25:
        ink = typeset.add_neighbours(ink, boxes, rng)
    ink, boxes = typeset.warp_and_crop(typeset.restyle(ink, rng), boxes, rng)
    look = rng.random()
    if look < 0.5:
        picture = letter(ink, boxes, pick(rng, STYLES), rng)
    else:
        picture = scene.paint(wear.wear_ink(ink, rng) if look < 0.6 else ink, rng)
    picture = wear.wear_picture(picture, rng) if rng.random() < 0.15 else picture
    return np.ascontiguousarray(picture[::-1]) if vertical else picture  # transposed, to turned


def _degrade(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At times heavily: a fault that is blurred or faded is still a fault."""
    look = rng.random()
    if look < 0.07:
        return cv2.GaussianBlur(picture, (0, 0), rng.uniform(1, 2.6))
    if look < 0.1:
        mean = picture.mean((0, 1))
        return (mean + (picture - mean) * rng.uniform(0.1, 0.5)).astype(np.uint8)
    return scene.photograph(picture, rng) if look < 0.75 else picture
