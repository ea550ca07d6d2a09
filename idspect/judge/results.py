"""What an inspection finds."""

from dataclasses import dataclass

FLAGGED_BELOW = 0.5


@dataclass(frozen=True)
class Glyph:
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in the picture
    expected: str | None  # the target character that belongs here, if any
    ids: list[str]  # the tokens read
    character: str | None  # the character that they spell, if any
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
    structure: float | None  # None too for a target without ideographs
    quality: float | None  # the glyphs' mean; None if there are none
    lines: list[str]  # as OCR read them
    glyphs: list[Glyph]

    @property
    def scores(self) -> dict[str, float]:
        named = {n: getattr(self, n) for n in ("reward", "semantic", "structure", "quality")}
        return {name: value for name, value in named.items() if value is not None}
