"""IDSynth: lines of randomly drawn characters. A line is a function of the seed and its number."""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from common.errors import require, require_between
from common.ocr.pictures import lying, lying_boxes
from common.seeds import pick, rng_for, seed_for
from common.text.characters import gb2312, is_ideograph
from common.text.fonts import FONT_FOLDER, Face
from common.training.mixture import Mixture
from idspect.lexicon.table import Lexicon, gb18030
from idspect.synth import frequencies, scene, typeset, wear
from idspect.synth.faces import Fault, Glyph, draw_glyph, find_faces
from idspect.synth.scribe import Scribe
from idspect.synth.strokes import StrokeData

STROKE_LINES = 0.2  # with damage on, this share is written from the stroke data
PENS = (0, 0, 0, 0, 0, 0, 2, 3, 4, 5)
_OTHER_SCRIPTS = (
    string.digits,
    string.digits + ".-%/:",
    string.ascii_uppercase,
    string.ascii_lowercase,
    "，。、：；！？（）《》【】“”·—~+#&@*¥   ",
)


@dataclass
class SynthConfig:
    fonts: str | None = None  # a folder; by default the one that `make fonts` fills
    held_out_fonts: list[str] = field(default_factory=lambda: ["LXGW WenKai", "WenQuanYi Zen Hei"])
    alphabet: Literal["common", "gb2312", "gb18030"] = "gb18030"
    # Draws from GB 2312 level 1, level 2 and the rest. Null is uniform over the alphabet.
    level_shares: list[float] | None = None
    natural_frequencies: bool = False  # draw each character as often as running text has it
    max_characters: int = 12
    max_tokens: int | None = None  # a line ends before its IDS grows longer
    clean_share: float = 0.05  # lines left black on white and undistorted
    damage_share: float = 0.0  # of the ideographs
    wear_share: float = 0.0  # of the lines: uneven ink and light

    def __post_init__(self) -> None:
        require_between(self, 1, 100, "max_characters", prefix="synth.")
        require_between(self, 0, 1, "clean_share", "damage_share", "wear_share", prefix="synth.")
        require(self.max_tokens is None or self.max_tokens >= 20, "synth.max_tokens is below 20")
        shares = self.level_shares
        require(
            shares is None or (len(shares) == 3 and min(shares) >= 0 and sum(shares) > 0),
            "synth.level_shares must be three shares",
        )
        require(
            not (shares and self.natural_frequencies),
            "choose synth.level_shares or synth.natural_frequencies, not both",
        )


@dataclass(frozen=True)
class Line:
    picture: np.ndarray  # [H, W, 3] uint8, upright
    text: str
    boxes: np.ndarray  # [len(text), 4]: x0, y0, x1, y1
    vertical: bool
    family: str
    faults: list[Fault | None]  # for each character


def held_out_characters(lexicon: Lexicon) -> str:
    """A tenth of GB 2312's rarer half. None is a lone component, which could not be learned."""
    rarer = (character for character in gb2312(2) if len(lexicon.tokens(character)) > 1)
    return "".join(character for character in rarer if seed_for("held out", character) % 10 == 0)


class IDSynth:
    def __init__(self, config: SynthConfig, lexicon: Lexicon, seed: int) -> None:
        self.config, self.lexicon, self.seed = config, lexicon, seed
        faces = find_faces(config.fonts)
        self.held_out_faces = [
            f for f in faces if f.family.startswith(tuple(config.held_out_fonts))
        ]
        self.faces = [face for face in faces if face not in self.held_out_faces]
        require(self.faces, "synth.held_out_fonts leaves no font to train on")
        self.held_out = held_out_characters(lexicon)
        folder = Path(config.fonts or FONT_FOLDER)
        self.strokes = StrokeData(folder if config.damage_share else None, lexicon)
        wanted = {"common": gb2312(1), "gb2312": gb2312(), "gb18030": gb18030()}[config.alphabet]
        covered = frozenset().union(*(face.characters for face in self.faces))
        self.alphabet = sorted(covered.intersection(wanted).difference(self.held_out))

        self.mixture = Mixture.uniform(len(self.alphabet))
        if config.level_shares:
            self.mixture = frequencies.by_level(self.alphabet, config.level_shares)
        elif config.natural_frequencies:
            self.mixture = frequencies.natural(self.alphabet)

    def sources(self) -> list[Path]:
        return [*(face.path for face in self.faces), *self.strokes.sources]

    def line(self, number: int) -> Line:
        return next(self.looks(number))

    def looks(self, number: int, mixture: Mixture | None = None) -> Iterator[Line]:
        """One line's glyphs in scene after scene. Damaging them costs more than a scene does."""
        rng = rng_for("idsynth", self.seed, number)
        glyphs: list[tuple[str, Glyph]] = []
        while not glyphs:
            face = pick(rng, self.faces)
            vertical = rng.random() < 0.1
            drawn, _ = (mixture or self.mixture).draw(4 * self.config.max_characters, rng)
            candidates = [self.alphabet[index] for index in rng.permutation(drawn)]
            glyphs = self._choose(candidates, face, rng, other_scripts=not vertical)
        while True:
            look = rng.random()
            clean, worn = look < self.config.clean_share, look > 1 - self.config.wear_share
            yield render(glyphs, face, vertical, clean, rng, worn)

    def _choose(
        self, candidates: list[str], face: Face, rng: np.random.Generator, other_scripts: bool
    ) -> list[tuple[str, Glyph]]:
        """Some candidates that the face has, at times with runs of other scripts between."""
        count = rng.integers(1, self.config.max_characters + 1)
        candidates = [character for character in candidates if character in face.characters]
        pen = None
        if self.strokes.characters and rng.random() < STROKE_LINES:
            pen, candidates = (
                pick(rng, PENS),
                [c for c in candidates if c in self.strokes.characters],
            )
        text = candidates[:count]
        if self.config.max_tokens:
            while len(self.lexicon.decompose("".join(text))) > self.config.max_tokens:
                text.pop()
        if other_scripts and rng.random() < 0.45:
            for _ in range(rng.integers(1, 4)):
                script = pick(rng, _OTHER_SCRIPTS)
                length = 1 if script is _OTHER_SCRIPTS[-1] else rng.integers(1, 6)
                place = rng.integers(len(text) + 1)
                text[place:place] = [pick(rng, script) for _ in range(length)]
        if not self.config.damage_share:
            return _glyphs("".join(text).strip(), face)
        scribe, share = Scribe(face, self.strokes, pen), self.config.damage_share
        drawn = (
            (c, scribe.write(c, share, candidates, rng))
            if is_ideograph(c)
            else (c, draw_glyph(face, c, False))
            for c in "".join(text).strip()
        )
        return [(character, glyph) for character, glyph in drawn if glyph]


def draw_line(text: str, face: Face, rng: np.random.Generator, clean: bool) -> Line | None:
    """A given text, without the characters that the face lacks. None if that is all of them."""
    glyphs = _glyphs(text, face)
    return render(glyphs, face, False, clean, rng) if glyphs else None


def _glyphs(text: str, face: Face) -> list[tuple[str, Glyph]]:
    drawn = (
        (character, draw_glyph(face, character, is_ideograph(character))) for character in text
    )
    return [(character, glyph) for character, glyph in drawn if glyph]


def render(
    glyphs: Sequence[tuple[str, Glyph]],
    face: Face,
    vertical: bool,
    clean: bool,
    rng: np.random.Generator,
    worn: bool = False,
) -> Line:
    ink, boxes = typeset.set_line([glyph for _, glyph in glyphs], vertical, rng)
    if clean:
        left, top = (boxes[:, :2].min(0) - 4).astype(int)
        right, bottom = (boxes[:, 2:].max(0) + 4).astype(int)
        picture = (255 - 255 * ink[top:bottom, left:right, None]).astype(np.uint8).repeat(3, 2)
        boxes = boxes - (left, top, left, top)
    else:
        ink = typeset.restyle(ink, rng)
        if rng.random() < 0.25:
            ink = typeset.add_neighbours(ink, boxes, rng)
        ink, boxes = typeset.warp_and_crop(ink, boxes, rng)
        picture = scene.photograph(scene.paint(wear.wear_ink(ink, rng) if worn else ink, rng), rng)
        picture = wear.wear_picture(picture, rng) if worn else picture
        boxes = boxes * np.tile(np.divide(picture.shape[1::-1], ink.shape[::-1]), 2)
    if vertical:
        picture, boxes = lying(picture), lying_boxes(boxes)
    text = "".join(character for character, _ in glyphs)
    faults = [glyph.fault for _, glyph in glyphs]
    return Line(picture, text, boxes.astype(np.float32), vertical, face.family, faults)
