"""What a prompt says about a sign: its material and two colours."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import numpy as np

from common.seeds import pick, rng_for
from common.text.quotes import without_quoted_spans

COLOURS = {
    "red": (190, 28, 32),
    "orange": (238, 125, 25),
    "yellow": (252, 214, 44),
    "gold": (232, 188, 92),
    "green": (22, 118, 66),
    "blue": (24, 76, 176),
    "purple": (104, 44, 146),
    "pink": (250, 150, 190),
    "brown": (112, 68, 36),
    "black": (26, 26, 30),
    "white": (244, 242, 234),
}
MATERIALS = ("wooden", "metal", "neon", "chalkboard", "stone", "paper")
STYLE_ROWS = len(MATERIALS) + 2 * len(COLOURS)
LUMA_WEIGHTS = 0.3, 0.59, 0.11
_LUMA = {name: np.dot(rgb, LUMA_WEIGHTS) / 255 for name, rgb in COLOURS.items()}

_COLOUR_WORDS = (
    {name: name for name in COLOURS}
    | dict(zip("红橙黄金绿蓝紫粉棕黑白", COLOURS, strict=True))
    | {"golden": "gold", "粉红": "pink"}
)
_MATERIAL_WORDS = {
    "neon": r"\bneon\b|霓虹",
    "chalkboard": r"\b(?:chalk(?:board)?|blackboard)\b|黑板|粉笔",
    "wooden": r"\b(?:wood(?:en)?|timber)\b|木",
    "metal": r"\b(?:metal(?:lic)?|steel|enamel|iron)\b|金属|铁|钢",
    "stone": r"\b(?:stone|marble|granite)\b|石",
    "paper": r"\b(?:paper|poster|card)\b|纸|海报",
}
_COLOUR = re.compile(
    rf"(?<![a-z])({'|'.join(sorted(_COLOUR_WORDS, key=len, reverse=True))})(?![a-z]|属|板|笔)"
    r"((?: (?:neon|chalk|painted|bold))? (?:letter|text|character|writing|word)|色?的?[文大]?字)?"
)


@dataclass(frozen=True)
class Style:
    material: str
    board: str
    ink: str

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Style":
        return cls.completed(rng, None, None, None)

    @classmethod
    def from_prompt(cls, prompt: str, negative: str = "") -> "Style":
        """A colour before "letters" or 字 is the ink's; the first other one is the board's.

        What the prompt leaves open is never a material or colour that `negative` names.
        """
        scene = without_quoted_spans(prompt).lower()
        material = next(
            (m for m, words in _MATERIAL_WORDS.items() if re.search(words, scene)), None
        )
        colours = [(_COLOUR_WORDS[word], bool(ink)) for word, ink in _COLOUR.findall(scene)]
        board = next((colour for colour, is_ink in colours if not is_ink), None)
        ink = next((colour for colour, is_ink in colours if is_ink), None)
        if material == "neon" and not ink:
            board, ink = None, board  # "a red neon sign" glows red
        negative = negative.lower()
        avoided = {m for m, words in _MATERIAL_WORDS.items() if re.search(words, negative)}
        avoided |= {_COLOUR_WORDS[word] for word, _ in _COLOUR.findall(negative)}
        return cls.completed(rng_for("style", prompt), material, board, ink, avoided)

    @classmethod
    def completed(
        cls,
        rng: np.random.Generator,
        material: str | None,
        board: str | None,
        ink: str | None,
        avoided: Collection[str] = (),
    ) -> "Style":
        """Choose what is left open, so that the text is legible where that is possible."""
        material = material or pick(rng, [m for m in MATERIALS if m not in avoided] or MATERIALS)
        allowed = [colour for colour in COLOURS if colour not in avoided] or list(COLOURS)
        boards, inks = [board] if board else allowed, [ink] if ink else allowed
        styles = [cls(material, *colours) for colours in product(boards, inks)]
        return pick(rng, [style for style in styles if style.is_legible] or styles)

    @property
    def is_legible(self) -> bool:
        board, ink = _LUMA[self.board], _LUMA[self.ink]
        if self.material == "neon":  # a light on a dark wall
            return board < 0.4 and self.ink not in ("black", "brown", self.board)
        if self.material == "chalkboard":
            return board < 0.4 and ink - board > 0.3
        return abs(ink - board) > 0.3

    @property
    def has_light_ink(self) -> bool:
        return self.material in ("neon", "chalkboard") or _LUMA[self.ink] > _LUMA[self.board]

    def describe(self, quoted_text: str) -> str:
        if self.material == "neon":
            return (
                f"a neon sign with {self.ink} letters on a {self.board} wall, saying {quoted_text}"
            )
        thing = self.material if self.material == "chalkboard" else f"{self.material} sign"
        article = "an" if self.board == "orange" else "a"
        return f"{article} {self.board} {thing} with {self.ink} letters that says {quoted_text}"

    def indices(self) -> list[int]:
        """Three rows of the network's style table."""
        colours = list(COLOURS)
        return [
            MATERIALS.index(self.material),
            len(MATERIALS) + colours.index(self.board),
            len(MATERIALS) + len(colours) + colours.index(self.ink),
        ]
