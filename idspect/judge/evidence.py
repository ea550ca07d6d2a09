"""What OCR, its features and the reader each say to "is this glyph that character?"."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from common.ocr.engine import LINE_HEIGHT, Ocr
from common.ocr.layout import Mark
from common.ocr.networks import classifier
from common.text.characters import is_ideograph
from common.text.spelling import accepted
from idspect.judge.places import LocatedBox
from idspect.lexicon.table import Lexicon
from idspect.reader.model import Reader
from idspect.verifier.model import LETTER, READ, UNREAD
from idspect.verifier.views import PRINT_EM, views

MOST_ODDS, LEAST_TOKENS = 12, -3  # beyond these, a clue says no more
MOST_FORMS = 16


class Claim(NamedTuple):
    mark: Mark
    character: str

    @property
    def line(self) -> LocatedBox:
        return cast(LocatedBox, self.mark.box)

    @property
    def reference(self) -> tuple[str, bool]:
        """A letter is compared with the case in which it was drawn."""
        text, is_glyph = self.mark.text, is_ideograph(self.character)
        drawn = text if not is_glyph and text in accepted(self.character) else self.character
        return drawn, is_glyph and self.line.is_column


class Evidence(NamedTuple):
    views: Tensor  # [N, VIEW_SIZE]
    clues: Tensor  # [N, 5]: those of `CLUES` after the head's
    kinds: Tensor  # [N]: which fusion applies
    runners_up: Tensor  # [N]: OCR's best other character, by its place in the alphabet
    are_spelled: Tensor  # [N]: whether the reader would spell the character's very tokens


def gather_evidence(
    claims: Sequence[Claim], ocr: Ocr, reader: Reader | None, lexicon: Lexicon
) -> Evidence:
    by_line = defaultdict(list)
    for number, claim in enumerate(claims):
        by_line[claim.line].append(number)
    order = np.argsort([number for numbers in by_line.values() for number in numbers])
    lines = [[claims[number] for number in numbers] for numbers in by_line.values()]
    seen = torch.cat(list(map(_views, lines)))[order]
    frames = torch.stack([c.line.spelling.frame_at(c.mark.symbol.place) for c in claims])

    clues = seen.new_zeros(len(claims), 5)
    clues[:, :3], runners_up = _ocr_clues(claims, frames, ocr)
    kinds = torch.tensor([UNREAD if is_ideograph(c.character) else LETTER for c in claims])
    are_spelled = seen.new_zeros(len(claims))
    if reader and reader.critic:
        tokens = [lexicon.tokens(claim.character) for claim in claims]
        read = [
            [n for n in numbers if kinds[n] == UNREAD and reader.ids.keys() >= {*tokens[n]}]
            for numbers in by_line.values()
        ]
        if numbers := [number for part in read for number in part]:
            windows = [windows_of([claims[n].mark for n in part], reader) for part in read if part]
            weighed = reader.weigh(np.concatenate(windows), [tokens[n] for n in numbers])
            clues[numbers, 3] = weighed[:, 0].clamp(-MOST_ODDS, MOST_ODDS)
            clues[numbers, 4] = weighed[:, 1].clamp(min=LEAST_TOKENS)
            kinds[numbers], are_spelled[numbers] = READ, weighed[:, 2]
    return Evidence(seen, clues, kinds.to(seen.device), runners_up, are_spelled)


def windows_of(marks: Sequence[Mark], reader: Reader) -> np.ndarray:
    """The reader's, for marks of one line."""
    line = cast(LocatedBox, marks[0].box)
    return reader.windows(line.upright, np.array([line.upright_extent(m.symbol) for m in marks]))


def _views(claims: Sequence[Claim]) -> Tensor:
    """Of one line. A letter's view is as wide as a reference's, neighbours and all."""
    line, spans = claims[0].line, []
    features, width = line.spelling.features, line.spelling.width
    assert features
    for mark, character in claims:
        if is_ideograph(character) and is_ideograph(mark.text or character):
            spans.append(line.extents[mark.symbol][[0, 2]] * LINE_HEIGHT / len(line.crop))
        else:
            spans.append(mark.symbol.place * width + np.array([-PRINT_EM, PRINT_EM]) / 2)
    return views(features, features.frames.new_tensor(np.array(spans)))


def _ocr_clues(claims: Sequence[Claim], frames: Tensor, ocr: Ocr) -> tuple[Tensor, Tensor]:
    """[N, 3]: the character's log-odds against all others, and against the blank too; if it won."""
    logs = ocr.log_probabilities(frames)
    forms = torch.tensor([form_ids(claim.character) for claim in claims], device=logs.device)
    ours = logs.gather(1, forms).masked_fill(forms == 0, -torch.inf).logsumexp(1)
    blank = logs[:, 0].clone()
    others = logs.scatter(1, forms, -torch.inf)  # the blank too, since id 0 pads the forms
    rivals = others.logsumexp(1)
    odds = torch.stack([ours - rivals, ours - rivals.logaddexp(blank)], 1)
    agrees = logs.new_tensor([mark.text in accepted(character) for mark, character in claims])
    return torch.column_stack([odds.clamp(-MOST_ODDS, MOST_ODDS), agrees]), others.argmax(1)


@cache
def form_ids(character: str) -> list[int]:
    ids = sorted(filter(None, map(_ids().get, accepted(character))))[: MOST_FORMS - 1]
    return ids + [0] * (MOST_FORMS - len(ids))


@cache
def _ids() -> dict[str, int]:
    return {character: number for number, character in enumerate(classifier()[0])}
