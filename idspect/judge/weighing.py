"""From matched symbols to the probability that each is its character, and well formed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from common.batches import batched
from common.ocr.engine import Ocr, TextBox, plain_inference
from common.ocr.matching import Match
from common.ocr.networks import classifier
from common.text.characters import is_ideograph
from idspect.judge.evidence import Claim, gather_evidence
from idspect.judge.places import LocatedBox
from idspect.lexicon.table import Lexicon
from idspect.reader.model import Reader
from idspect.verifier.model import FAULTY_SHARE, Verifier
from idspect.verifier.views import PRINT_EM, References, views

CLAIMS_PER_BATCH = 512
# The prior counts for this many characters, and a picture moves it only so far.
PRIOR_COUNT, LEAST_SHARE, MOST_SHARE = 10, 0.05, 0.3
RIVAL_PRIOR = 0.2  # of the character that OCR thinks of, beside the one that was asked for
OCR_BIAS, MOST_DOUBT = 6, 8  # log-odds; by the first, OCR prefers what makes a common word
TURNED_BY = 0.01  # of the cosine; columns are far more common than turned lines
Scores = dict[Claim, float]


class Finding(NamedTuple):
    """About one claim. The numbers, but for `score`, are logarithms."""

    runner_up: str  # OCR's best other character
    is_spelled: bool  # whether the reader would spell the character's very tokens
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


Findings = dict[Claim, Finding]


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

    def weigh(self, matches: Sequence[Match], found: Findings) -> Scores:
        """Of each matched character. Where OCR thinks of another ideograph, the two compete."""
        claims = [claim for match in matches for claim in claims_of(match)]
        self.examine(claims, found)
        rivals = {
            claim: Claim(claim.mark, own.runner_up)
            for claim in claims
            if (own := found[claim]).ocr < OCR_BIAS
            and is_ideograph(claim.character)
            and is_ideograph(own.runner_up)
        }
        self.examine(rivals.values(), found)
        scores = {claim: found[claim].score for claim in claims}
        for claim, rival in rivals.items():
            scores[claim] *= 1 - found[rival].chance_over(found[claim])
        return {k: v for match in matches for k, v in in_context(match, scores).items()}

    def examine(self, claims: Iterable[Claim], found: Findings) -> None:
        """Adds those that `found` lacks."""
        new = [claim for claim in dict.fromkeys(claims) if claim not in found]
        for batch in batched(new, CLAIMS_PER_BATCH):
            with plain_inference(self.ocr.device):
                views, clues, kinds, others, are_spelled = gather_evidence(
                    batch, self.ocr, self.reader, self.lexicon
                )
                head = self.verifier(views, self.references([claim.reference for claim in batch]))
                # Nothing has learned what faulty punctuation looks like, so OCR alone decides.
                is_fused = torch.tensor([c.character.isalnum() for c in batch], device=head.device)
                odds = torch.where(is_fused, self.verifier.fuse(head, clues, kinds), clues[:, 0])
            rows = torch.column_stack([are_spelled, odds.sigmoid(), head, clues[:, [0, 3, 4]]])
            for claim, row, other in zip(batch, rows.tolist(), others.tolist(), strict=True):
                is_spelled, *numbers, tokens = row
                spelling = tokens * (len(self.lexicon.tokens(claim.character)) + 1)
                found[claim] = Finding(classifier()[0][other], bool(is_spelled), spelling, *numbers)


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
