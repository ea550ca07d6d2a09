"""Finding each region of a target among what was read, by content and by geometry."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from common.ocr.engine import TextBox
from common.ocr.layout import NEVER, Mark, jump_costs, pieces_of
from common.text.characters import is_ideograph
from common.text.spelling import accepted, characters_of

MATCHED, REPLACED, OTHER_SCRIPT, DROPPED, INSERTED = 10, 0, -3, -4, -6
WANTED_ELSEWHERE = -9  # for replacing a symbol that spells another region's character
CUT_WORD, CUT_PIECE = -5, -1  # for a region that starts or ends inside one
SURE = 0.5  # OCR's probability, below which a symbol at a region's end may be an ornament


class Pair(NamedTuple):
    expected: str | None  # None for an inserted symbol
    mark: Mark | None  # None for a missing character

    @property
    def agrees(self) -> bool:
        return bool(self.expected and self.mark and self.mark.text in accepted(self.expected))


@dataclass
class Match:
    boxes: list[TextBox]
    regions: list[list[Pair]] = field(default_factory=list)
    stray: list[list[Mark]] = field(default_factory=list)  # in runs

    @property
    def readings(self) -> list[str]:
        """Of each region. A character that was read in another form stands as it was asked for."""
        return [
            "".join((p.expected if p.agrees else p.mark and p.mark.text) or "" for p in pairs)
            for pairs in self.regions
        ]

    @property
    def agreeing(self) -> int:
        return sum(pair.agrees for pairs in self.regions for pair in pairs)

    @property
    def lacks_text(self) -> bool:
        """Whether the detector, and not the picture, may be at fault."""
        return any(
            2 * sum(pair.agrees for pair in pairs) <= sum(bool(pair.expected) for pair in pairs)
            or any(not pair.mark and str(pair.expected).isalnum() for pair in pairs)
            for pairs in self.regions
        )


def match(boxes: list[TextBox], regions: Sequence[str]) -> Match:
    """Each symbol serves one region at most. The region that fits best chooses first."""
    pieces = [piece for box in boxes for piece in pieces_of(box)]
    texts = list(map(characters_of, regions))
    if not pieces:
        return Match(boxes, [[Pair(character, None) for character in text] for text in texts])
    page, paths = _Page(pieces), {}
    alone = {text: page.align(text) for text in map(tuple, texts)}
    for _, pairs in alone.values():
        if 2 * len(agreeing := [pair.mark for pair in pairs if pair.agrees]) > len(pairs):
            page.wanted[page.slots(agreeing)] = True
    queue = [(-alone[tuple(text)][0], n, alone[tuple(text)][1]) for n, text in enumerate(texts)]
    heapq.heapify(queue)
    fresh: set[int] = set()  # aligned since the last choice
    while queue:
        _, number, pairs = heapq.heappop(queue)
        slots = page.slots([pair.mark for pair in pairs])
        others = page.slots([pair.mark for pair in pairs if not pair.agrees])
        if number not in fresh and (page.taken[slots].any() or page.wanted[others].any()):
            score, pairs = page.align(texts[number])
            heapq.heappush(queue, (-score, number, pairs))
            fresh.add(number)
        else:
            page.taken[slots], paths[number], fresh = True, pairs, set()
    regions_found = [page.with_neighbours(paths[number]) for number in range(len(texts))]
    return Match(boxes, regions_found, page.left_over())


class _Page:
    """All pieces in one row of slots: each symbol, and an empty slot after each piece.

    An alignment's state is the slot that it would read next.
    """

    def __init__(self, pieces: list[list[Mark]]) -> None:
        self.marks = [mark for piece in pieces for mark in (*piece, None)]
        self._slots = {mark: slot for slot, mark in enumerate(self.marks)}
        self.ends = np.flatnonzero([mark is None for mark in self.marks])
        self.starts = np.r_[0, self.ends[:-1] + 1]
        self.jumps = jump_costs(pieces)
        self.taken, self.wanted = np.zeros((2, len(self.marks)), bool)
        self.texts = np.array([mark.text if mark else "" for mark in self.marks])
        self.scripts = np.array(list(map(_script, self.texts.tolist())))
        self.cuts = np.array(
            [CUT_PIECE if not m or m.starts_word else CUT_WORD for m in self.marks]
        )
        self.cuts[self.starts] = self.cuts[self.ends] = 0

    def slots(self, marks: Sequence[Mark | None]) -> list[int]:
        return [self._slots[mark] for mark in marks if mark]

    def align(self, text: Sequence[str]) -> tuple[int, list[Pair]]:
        """The best path through free symbols, and its score."""
        barred = self.taken.copy()
        barred[self.ends] = True
        is_unread = self.texts == ""
        skips = np.where(barred, -NEVER, np.where(is_unread, 0, INSERTED))
        skipped = np.r_[0, skips[:-1].cumsum()]
        cuts = np.where(self.taken | np.roll(self.taken, 1), 0, self.cuts)
        gains = {}
        for character in set(text):
            gain = np.where(self.scripts == _script(character), REPLACED, OTHER_SCRIPT)
            gain[self.wanted | (is_unread & (not is_ideograph(character)))] = WANTED_ELSEWHERE
            for form in accepted(character):
                gain[self.texts == form] = MATCHED
            gains[character] = np.where(barred, -NEVER, gain)[:-1]

        # Scores [characters + 1, slots] on arriving, and after skips and jumps.
        arrived, moved = np.empty((2, len(text) + 1, len(self.marks)), np.int32)
        for done in range(len(text) + 1):
            row = moved[done - 1] + DROPPED if done else cuts.copy()
            if done:
                row[1:] = np.maximum(row[1:], moved[done - 1, :-1] + gains[text[done - 1]])
            arrived[done] = row
            exits = (np.maximum.accumulate(row - skipped) + skipped)[self.ends]
            row[self.starts] = np.maximum(row[self.starts], (exits[:, None] - self.jumps).max(0))
            moved[done] = np.maximum.accumulate(row - skipped) + skipped

        slot = int((arrived[-1] + cuts).argmax())
        score, done, steps = int(arrived[-1, slot] + cuts[slot]), len(text), []
        while done:  # backwards, from a score in `arrived`
            value, character = arrived[done, slot], text[done - 1]
            # Where either is as good, the later character is the missing one.
            reads = bool(value != moved[done - 1, slot] + DROPPED)
            slot, done = slot - reads, done - 1
            steps.append(Pair(character, self.marks[slot] if reads else None))
            value = moved[done, slot]
            while value != arrived[done, slot]:
                if slot and self.marks[slot - 1]:
                    slot -= 1
                    value -= skips[slot]
                    steps.append(Pair(None, self.marks[slot]))
                else:
                    exits = (np.maximum.accumulate(arrived[done] - skipped) + skipped)[self.ends]
                    source = (exits - self.jumps[:, np.searchsorted(self.starts, slot)]).argmax()
                    slot, value = self.ends[source], exits[source]
        return score, _without_repeats(steps[::-1])

    def with_neighbours(self, pairs: list[Pair]) -> list[Pair]:
        """With what runs on at either end, and without ornaments between its words."""
        kept = []
        for pair in pairs:
            if not pair.expected and pair.mark and self._is_ornament(pair.mark):
                self.taken[self._slots[pair.mark]] = False
            else:
                kept.append(pair)
        if not (slots := self.slots([pair.mark for pair in kept])):
            return kept
        return [*self._run_on(slots[0], -1)[::-1], *kept, *self._run_on(slots[-1], 1)]

    def _is_ornament(self, mark: Mark) -> bool:
        slot = self._slots[mark]
        stands_apart = min(self.cuts[slot : slot + 2]) > CUT_WORD
        return not mark.text or (not mark.text.isalnum() and stands_apart)

    def _run_on(self, slot: int, way: int) -> list[Pair]:
        run = []
        while self.cuts[slot + (way > 0)] == CUT_WORD and not self.taken[slot := slot + way]:
            run.append(self.marks[slot])
        while run and not (
            run[-1] and run[-1].text.isalnum() and run[-1].symbol.probability > SURE
        ):
            run.pop()  # a full stop or a bullet does not change a word
        self.taken[self.slots(run)] = True
        return [Pair(None, mark) for mark in run if mark and mark.text]

    def left_over(self) -> list[list[Mark]]:
        runs: list[list[Mark]] = [[]]
        for mark, is_taken in zip(self.marks, self.taken, strict=True):
            if not mark or is_taken:
                runs.append([])
            elif mark.text:
                runs[-1].append(mark)
        return list(filter(None, runs))


def _script(text: str) -> int:
    return 0 if not text or is_ideograph(text) else 1 if text.isalnum() else 2


def _without_repeats(pairs: list[Pair]) -> list[Pair]:
    """A path may come back to a line that the target repeats. Its symbols count once."""
    seen: set[Mark | None] = set()
    kept = []
    for pair in pairs:
        if pair.mark not in seen:
            kept.append(pair)
        elif pair.expected:
            kept.append(Pair(pair.expected, None))
        seen.add(pair.mark)
    return kept
