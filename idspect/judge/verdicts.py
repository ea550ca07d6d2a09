"""From matched symbols to a verdict on each character, and to what each ideograph spells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
import torch

from common.batches import batched
from common.ocr.engine import Ocr, TextBox, plain_inference
from common.ocr.layout import Mark
from common.ocr.matching import Match, Pair
from common.ocr.networks import classifier
from common.text.characters import is_ideograph
from common.text.spelling import accepted
from idspect.judge.evidence import Claim, gather_evidence, windows_of
from idspect.judge.places import Box, LocatedBox
from idspect.judge.results import FLAGGED_BELOW, Character, Glyph, Status
from idspect.lexicon.table import Lexicon
from idspect.lexicon.trees import differing_components
from idspect.reader.model import Reader
from idspect.verifier.model import FAULTY_SHARE, Verifier
from idspect.verifier.views import PRINT_EM, References, views

CLAIMS_PER_BATCH = 512
SURELY_READ = 0.95  # OCR's probability
# The prior counts for this many characters, and a picture moves it only so far.
PRIOR_COUNT, LEAST_SHARE, MOST_SHARE = 10, 0.05, 0.3
RIVAL_PRIOR = 0.2  # of the character that OCR thinks of, beside the one that was asked for
OCR_BIAS, MOST_DOUBT = 6, 8  # log-odds; by the first, OCR prefers what makes a common word
TURNED_BY = 0.01  # of the cosine; columns are far more common than turned lines
Scores = dict[Claim, float]


class Finding(NamedTuple):
    """About one claim. All but the first and `score` are logarithms."""

    runner_up: str  # OCR's best other character
    spelling: float  # the reader's probability of the character's tokens
    score: float
    head: float
    ocr: float
    critic: float

    def chance_over(self, asked: "Finding") -> float:
        """That the glyph is this character, in clean strokes, and not the one asked for."""
        lead = self.head - asked.head + self.spelling - asked.spelling
        lead += min(OCR_BIAS - asked.ocr, MOST_DOUBT) + math.log(RIVAL_PRIOR)
        return math.prod(0.5 + math.tanh(odds / 2) / 2 for odds in (lead, self.head, self.critic))


@dataclass
class Judge:
    ocr: Ocr
    reader: Reader
    verifier: Verifier
    lexicon: Lexicon

    def __post_init__(self) -> None:
        self.references = References(self.ocr)

    def locate(self, box: TextBox) -> LocatedBox:
        return LocatedBox.of(box, self.reader, box.is_column and not self._is_turned(box))

    def _is_turned(self, box: TextBox) -> bool:
        """Whether text that runs downwards is a turned line, whose glyphs OCR sees upright."""
        _, features, width = box.spelling
        glyphs = [symbol for symbol in box.spelling.symbols if is_ideograph(symbol.text)]
        if not (glyphs and features):
            return False
        middles = features.frames.new_tensor([symbol.place * width for symbol in glyphs])
        seen = views(features, torch.stack([middles - PRINT_EM / 2, middles + PRINT_EM / 2], 1))
        upright, lying = (
            torch.cosine_similarity(seen, self.references([(s.text, way) for s in glyphs])).mean()
            for way in (False, True)
        )
        return bool(upright > lying + TURNED_BY)

    def weigh(self, matches: Sequence[Match]) -> Scores:
        """Of each matched character. Where OCR thinks of another ideograph, the two compete."""
        claims = [claim for match in matches for claim in claims_of(match)]
        found = self._findings(claims)
        rivals = {
            claim: Claim(claim.mark, own.runner_up)
            for claim, own in found.items()
            if own.ocr < OCR_BIAS and is_ideograph(claim.character) and is_ideograph(own.runner_up)
        }
        found |= self._findings(rivals.values())
        scores = {claim: found[claim].score for claim in claims}
        for claim, rival in rivals.items():
            scores[claim] *= 1 - found[rival].chance_over(found[claim])
        return {k: v for match in matches for k, v in in_context(match, scores).items()}

    def scores(self, claims: Iterable[Claim]) -> Scores:
        """The probability that each glyph is its character, and well formed."""
        return {claim: finding.score for claim, finding in self._findings(claims).items()}

    def _findings(self, claims: Iterable[Claim]) -> dict[Claim, Finding]:
        findings = {}
        for batch in batched(list(dict.fromkeys(claims)), CLAIMS_PER_BATCH):
            with plain_inference(self.ocr.device):
                views, clues, kinds, others = gather_evidence(
                    batch, self.ocr, self.reader, self.lexicon
                )
                head = self.verifier(views, self.references([claim.reference for claim in batch]))
                # Nothing has learned what faulty punctuation looks like, so OCR alone decides.
                is_fused = torch.tensor([c.character.isalnum() for c in batch], device=head.device)
                odds = torch.where(is_fused, self.verifier.fuse(head, clues, kinds), clues[:, 0])
            rows = torch.column_stack([odds.sigmoid(), head, clues[:, [0, 3, 4]]]).tolist()
            for claim, (*numbers, tokens), other in zip(batch, rows, others.tolist(), strict=True):
                spelling = tokens * (len(self.lexicon.tokens(claim.character)) + 1)
                findings[claim] = Finding(classifier()[0][other], spelling, *numbers)
        return findings

    def verdicts(self, match: Match, scores: Scores) -> tuple[list[Character], dict[Mark, Glyph]]:
        """`scores` has those of `claims_of(match)`. Glyphs are in the order of the lines."""
        expected = {claim.mark: claim.character for claim in claims_of(match)}
        tokens = self._spelled(_ideograph_marks(match, expected))

        doubted = (c for c in claims_of(match) if c.mark in tokens and scores[c] < FLAGGED_BELOW)
        seconds = {claim.mark: found.runner_up for claim, found in self._findings(doubted).items()}
        rivals = {
            mark: {
                mark.text,
                seconds.get(mark, ""),
                self.lexicon.spelled_by(tokens.get(mark, ())) or "",
            }
            - {"", *accepted(expected.get(mark, ""))}
            for mark in [*expected, *tokens]
            if mark not in expected or scores[Claim(mark, expected[mark])] < FLAGGED_BELOW
        }
        scores = scores | self.scores(Claim(m, c) for m in rivals for c in sorted(rivals[m]))

        def best(mark: Mark) -> tuple[float, str]:
            """What the glyph most probably is."""
            options = {*rivals.get(mark, ()), expected.get(mark, "")} - {""}
            return max(((scores[Claim(mark, c)], c) for c in options), default=(0.0, ""))

        def character(region: int, pair: Pair) -> Character:
            wanted, mark = str(pair.expected), pair.mark
            if not mark:
                return Character(wanted, region, None, 0.0, "missing")
            score = scores[Claim(mark, wanted)]
            status: Status = "wrong" if best(mark)[0] >= FLAGGED_BELOW else "malformed"
            status = "sound" if score >= FLAGGED_BELOW else status
            return Character(wanted, region, box_of(mark), score, status)

        characters = [
            character(region, pair)
            for region, pairs in enumerate(match.regions)
            for pair in pairs
            if pair.expected
        ]
        glyphs = {m: self._glyph(m, expected.get(m), read, *best(m)) for m, read in tokens.items()}
        return characters, glyphs

    def _glyph(
        self, mark: Mark, expected: str | None, tokens: list[str], quality: float, likeliest: str
    ) -> Glyph:
        lexicon, is_sound = self.lexicon, quality >= FLAGGED_BELOW
        character = likeliest if is_sound else lexicon.spelled_by(tokens)
        differs = []
        if expected and is_sound and character != expected:
            differs = differing_components(expected, lexicon.tokens(likeliest), lexicon) or [
                expected
            ]
        elif expected and not is_sound and tokens:
            differs = differing_components(expected, tokens, lexicon)
        return Glyph(box_of(mark), expected, tokens, character, quality, differs)

    def _spelled(self, marks: Sequence[Mark]) -> dict[Mark, list[str]]:
        """By the reader, which is told neither the target nor OCR's reading."""
        windows = [windows_of([*line], self.reader) for _, line in groupby(marks, lambda m: m.box)]
        read = self.reader.read_windows(np.concatenate(windows)) if marks else []
        return {mark: tokens for mark, (tokens, *_) in zip(marks, read, strict=True)}


def in_context(match: Match, scores: Scores) -> Scores:
    """Faults come together, so a character's prior follows the others of its script."""
    pairs = [pair for pairs in match.regions for pair in pairs if pair.expected]
    adjusted = {claim: scores[claim] for claim in claims_of(match)}
    for is_glyph in True, False:
        own = [(c, m) for c, m in pairs if c and c.isalnum() and is_ideograph(c) == is_glyph]
        claims = [Claim(mark, character) for character, mark in own if mark]
        faults = len(own) - sum(scores[claim] for claim in claims)
        for claim in claims:
            score = scores[claim]
            share = (FAULTY_SHARE * PRIOR_COUNT + faults - (1 - score)) / (
                PRIOR_COUNT + len(own) - 1
            )
            share = min(max(share, LEAST_SHARE), MOST_SHARE)
            sound, faulty = (
                score * (1 - share) / (1 - FAULTY_SHARE),
                (1 - score) * share / FAULTY_SHARE,
            )
            adjusted[claim] = sound / (sound + faulty)
    return adjusted


def claims_of(match: Match) -> list[Claim]:
    pairs = (pair for pairs in match.regions for pair in pairs)
    return [Claim(mark, expected) for expected, mark in pairs if mark and expected]


def box_of(mark: Mark) -> Box:
    return cast(LocatedBox, mark.box).in_picture(mark.symbol)


def _ideograph_marks(match: Match, expected: dict[Mark, str]) -> list[Mark]:
    """OCR makes ideographs of ornaments and of Korean, so unasked ones need Chinese to be there."""
    asked = {mark for mark, character in expected.items() if is_ideograph(character)}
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
