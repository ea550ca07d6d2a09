"""One picture's two readings, OCR's and the reader's, lined up with each other and the target."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from common.ocr.engine import TextBox
from common.ocr.reading_order import in_target_order, join_lines
from common.text.characters import is_ideograph
from idspect.judge.scoring import semantic_reward, target_places
from idspect.lexicon.table import Lexicon, ideographs
from idspect.reader.model import Reading


class Page:
    def __init__(
        self, boxes: list[TextBox], readings: list[list[Reading]], target: str, lexicon: Lexicon
    ) -> None:
        self.boxes, self.readings, self.target, self.lexicon = boxes, readings, target, lexicon
        self.characters = ideographs(target)
        self.lines = join_lines([box.quad for box in boxes])
        self.glyphs = [
            (boxes[i], glyph) for line in self.lines for i in line for glyph in readings[i]
        ]
        self.texts = list(map(self.text, self.lines))  # as OCR read them
        self.credits = [0.0] * len(self.glyphs)

    def text(self, line: list[int]) -> str:
        return "".join(self.boxes[index].text for index in line)

    def tokens(self, line: list[int]) -> list[list[str]]:
        return [glyph.tokens for index in line for glyph in self.readings[index]]

    @cached_property
    def places(self) -> list[int | None]:
        return target_places(list(map(self.tokens, self.lines)), self.characters, self.lexicon)

    @property
    def expected(self) -> list[str | None]:
        return [None if place is None else self.characters[place] for place in self.places]

    def semantic(self, lines: Sequence[str]) -> float:
        return semantic_reward("".join(in_target_order(lines, self.target)), self.target)

    def edited(self, replacements: Sequence[str | None]) -> list[list[str]]:
        """OCR's text of each line's boxes, with these in place of what it read at each glyph."""
        waiting = iter(replacements)
        return [
            [self._edited(i, list(islice(waiting, len(self.readings[i])))) for i in line]
            for line in self.lines
        ]

    def _edited(self, index: int, replacements: list[str | None]) -> str:
        letters = list(self.boxes[index].text)
        spots = [spot for spot, letter in enumerate(letters) if is_ideograph(letter)]
        places: Sequence[int | None] = range(len(spots))
        if len(spots) != len(replacements):
            characters = ideographs("".join(letters[spot] for spot in spots))
            places = target_places([self.tokens([index])], characters, self.lexicon)
        previous = -1
        missed = [""] * (len(letters) + 1)  # glyphs that OCR skipped, by the letter that follows
        for replacement, place in zip(replacements, places, strict=True):
            if place is None:
                missed[previous + 1] += replacement or ""
            else:
                previous = spots[place]
                letters[previous] = replacement or letters[previous]
        return "".join(map("".join, zip(missed, [*letters, ""], strict=True)))
