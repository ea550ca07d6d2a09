"""What an inspection finds."""

from dataclasses import dataclass
from typing import Any, Literal

FLAGGED_BELOW = 0.5
Status = Literal["sound", "malformed", "wrong", "missing"]


@dataclass(frozen=True)
class Character:
    """One character of the target."""

    expected: str
    region: int  # its place among the target's regions
    box: tuple[int, int, int, int] | None  # x0, y0, x1, y1 in the picture; None if it is missing
    score: float  # the probability that it is sound
    status: Status


@dataclass(frozen=True)
class Glyph:
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in the picture
    expected: str | None  # the target character that belongs here, if any
    ids: list[str]  # the tokens read
    character: str | None  # the character that it is, or that its tokens spell
    quality: float  # the probability that it is well formed
    differs: list[str]  # the components of `expected` in whose place something else was read

    @property
    def is_malformed(self) -> bool:
        return self.quality < FLAGGED_BELOW

    @property
    def is_faulty(self) -> bool:
        """Malformed, or another character than the expected one."""
        return self.is_malformed or bool(self.character and self.differs)


@dataclass(frozen=True)
class Report:
    """Without a target, the three scores that need one are None."""

    reward: float | None
    semantic: float | None
    structure: float | None  # by the paper's formulas, None too for a target without ideographs
    quality: float | None  # the glyphs' mean; None if there are none
    lines: list[str]  # as OCR read them
    glyphs: list[Glyph]
    characters: list[Character]  # in the target's order, spaces aside
    inserted: list[str]  # characters inside a region, or attached to it, that it does not have
    stray: list[str]  # other text that no region asked for
    passed: bool  # all characters are sound and none is inserted; or no glyph is malformed

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Report":
        """Undoes `dataclasses.asdict`, also after JSON has made lists of the boxes."""
        parts: dict[str, Any] = {
            name: [kind(**x | {"box": x["box"] and tuple(x["box"])}) for x in fields[name]]
            for name, kind in [("glyphs", Glyph), ("characters", Character)]
        }
        return cls(**fields | parts)

    @property
    def rating(self) -> float:
        """What pictures are ranked and gated by, also without a target."""
        return next(x for x in (self.reward, self.quality, 1) if x is not None)

    @property
    def faults(self) -> list[Character]:
        return [character for character in self.characters if character.status != "sound"]

    @property
    def scores(self) -> dict[str, float]:
        named = {n: getattr(self, n) for n in ("reward", "semantic", "structure", "quality")}
        return {name: value for name, value in named.items() if value is not None}
