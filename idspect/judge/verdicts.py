"""From scores to a verdict on each character, and to what each ideograph spells."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np

from common.ocr.layout import Mark
from common.ocr.matching import Match, Pair
from common.text.characters import is_ideograph
from common.text.spelling import accepted
from idspect.judge.evidence import Claim, windows_of
from idspect.judge.places import Box, LocatedBox
from idspect.judge.results import FLAGGED_BELOW, Character, Glyph, Status
from idspect.judge.weighing import Findings, Judge, Scores, claims_of
from idspect.lexicon.table import Lexicon
from idspect.lexicon.trees import differing_components

SURELY_READ = 0.95  # OCR's probability


class Verdicts(NamedTuple):
    characters: list[Character]
    glyphs: dict[Mark, Glyph]  # in the order of the lines


def verdicts(judge: Judge, matches: Sequence[Match]) -> tuple[Scores, list[Verdicts]]:
    found: Findings = {}
    scores = judge.weigh(matches, found)
    expected = {claim.mark: claim.character for claim in scores}
    ideographs = [_ideograph_marks(match) for match in matches]
    marks = [mark for own in ideographs for mark in own]
    judge.examine((Claim(mark, mark.text) for mark in marks if mark not in expected), found)
    tokens = _spelled(judge, marks, found)

    def rivals_of(mark: Mark) -> list[str]:
        """What a glyph that is in doubt may be instead."""
        asked = Claim(mark, expected.get(mark, ""))
        if scores.get(asked, 0) >= FLAGGED_BELOW:
            return []
        second = found[asked].runner_up if asked in scores and mark in tokens else ""
        spelled = judge.lexicon.spelled_by(tokens.get(mark, ())) or ""
        return sorted({mark.text, second, spelled} - {"", *accepted(asked.character)})

    rivals = {mark: rivals_of(mark) for mark in [*expected, *marks]}
    judge.examine((Claim(mark, other) for mark in rivals for other in rivals[mark]), found)

    def best(mark: Mark) -> tuple[float, str]:
        """What the glyph most probably is."""
        options = [(found[Claim(mark, other)].score, other) for other in rivals[mark]]
        if wanted := expected.get(mark):
            options.append((scores[Claim(mark, wanted)], wanted))
        return max(options, default=(0.0, ""))

    def character(region: int, pair: Pair) -> Character:
        wanted, mark = str(pair.expected), pair.mark
        if not mark:
            return Character(wanted, region, None, 0.0, "missing")
        score = scores[Claim(mark, wanted)]
        status: Status = "wrong" if best(mark)[0] >= FLAGGED_BELOW else "malformed"
        status = "sound" if score >= FLAGGED_BELOW else status
        return Character(wanted, region, box_of(mark), score, status)

    return scores, [
        Verdicts(
            [character(n, p) for n, pairs in enumerate(match.regions) for p in pairs if p.expected],
            {m: _glyph(judge.lexicon, m, expected.get(m), tokens[m], *best(m)) for m in own},
        )
        for match, own in zip(matches, ideographs, strict=True)
    ]


def _glyph(
    lexicon: Lexicon,
    mark: Mark,
    expected: str | None,
    tokens: list[str],
    quality: float,
    likeliest: str,
) -> Glyph:
    is_sound = quality >= FLAGGED_BELOW
    character = likeliest if is_sound else lexicon.spelled_by(tokens)
    differs = []
    if expected and is_sound and character != expected:
        differs = differing_components(expected, lexicon.tokens(likeliest), lexicon) or [expected]
    elif expected and not is_sound and tokens:
        differs = differing_components(expected, tokens, lexicon)
    return Glyph(box_of(mark), expected, tokens, character, quality, differs)


def _spelled(judge: Judge, marks: Sequence[Mark], found: Findings) -> dict[Mark, list[str]]:
    """What the reader spells from the pixels alone. For most glyphs, weighing has shown that."""
    known = {mark: judge.lexicon.tokens(c) for (mark, c), own in found.items() if own.is_spelled}
    rest = [mark for mark in marks if mark not in known]
    windows = [windows_of([*line], judge.reader) for _, line in groupby(rest, lambda m: m.box)]
    read = iter(judge.reader.read_windows(np.concatenate(windows)) if rest else ())
    return {mark: list(known[mark]) if mark in known else next(read) for mark in marks}


def box_of(mark: Mark) -> Box:
    return cast(LocatedBox, mark.box).in_picture(mark.symbol)


def _ideograph_marks(match: Match) -> list[Mark]:
    """OCR makes ideographs of ornaments and of Korean, so unasked ones need Chinese to be there."""
    asked = {mark for mark, character in claims_of(match) if is_ideograph(character)}
    runs = [*match.stray, *([p.mark for p in pairs if p.mark] for pairs in match.regions)]
    unasked = [[m for m in run if is_ideograph(m.text) and m not in asked] for run in runs]
    sure = [sum(mark.symbol.probability > SURELY_READ for mark in run) for run in unasked]
    is_alone = sum(map(len, runs)) < 3
    has_chinese = asked or any(
        count >= 2 - is_alone and 2 * count >= len(run)
        for count, run in zip(sure, unasked, strict=True)
    )
    kept = [run for run, whole in zip(unasked, runs, strict=True) if has_chinese and is_text(whole)]
    lines = {box: number for number, box in enumerate(match.boxes)}
    return sorted(asked.union(*kept), key=lambda mark: (lines[mark.box], mark.symbol.place))


def is_text(run: Sequence[Mark]) -> bool:
    """Not so an ornament, which reads as a sign or a doubtful letter or two."""
    chances = [mark.symbol.probability for mark in run if mark.text.isalnum()]
    is_cut_off = bool(run) and len(run) < len(run[0].box.text.replace(" ", ""))
    least = 0.3 if len(chances) > 3 else 0.6 if len(chances) > 1 or is_cut_off else 0.97
    return bool(chances) and float(np.mean(chances)) >= least
