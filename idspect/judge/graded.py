"""The default reward, from each character's score."""

from collections.abc import Sequence
from math import fsum
from statistics import median

from common.ocr.layout import Mark
from common.ocr.matching import Match
from idspect.judge.evidence import Claim
from idspect.judge.legibility import legibility
from idspect.judge.verdicts import is_text
from idspect.judge.weighing import Scores

PUNCTUATION = 0.25  # what a sign weighs beside a letter or an ideograph
STEEP, POLISH, POLISHED_ODDS = 1.5, 0.04, 50
WORST_COSTS, STRAY_COSTS = 0.15, 0.4  # shares of the reward, at most


def credits_of(scores: Scores) -> Scores:
    seen = {line: legibility(line) for line in {claim.line for claim in scores}}
    return {claim: seen[claim.line][claim.mark.symbol] * _earned(x) for claim, x in scores.items()}


def _earned(score: float) -> float:
    """Steepened, so that a faulty glyph has little to gain from being hidden.

    A small part goes on rising among sound glyphs, or a group without faults would teach nothing.
    """
    steep = score**STEEP / (score**STEEP + (1 - score) ** STEEP)
    return steep * (1 - POLISH + POLISH * score / (score + POLISHED_ODDS * (1 - score)))


def graded_reward(match: Match, earned: Scores) -> float:
    """`earned` is from `credits_of`."""
    pairs = [pair for pairs in match.regions for pair in pairs]
    credits = [earned[Claim(mark, wanted)] if wanted and mark else 0.0 for wanted, mark in pairs]
    texts = [expected or (mark.text if mark else "") for expected, mark in pairs]
    weights = [1 if text.isalnum() else PUNCTUATION for text in texts]
    # Garbage in place of a missing character is no worse than nothing, or drawing less would pay.
    stray = _stray_amount(match) - sum(not pair.mark for pair in pairs)
    return combined(credits, weights, max(stray, 0))


def combined(credits: Sequence[float], weights: Sequence[float], stray: float) -> float:
    """An inserted character has a credit of 0. `stray` counts characters."""
    mean = fsum(c * w for c, w in zip(credits, weights, strict=True)) / fsum(weights)
    worst = max(weight * (1 - credit) for credit, weight in zip(credits, weights, strict=True))
    return mean * (1 - WORST_COSTS * worst) * (1 - STRAY_COSTS * stray / (stray + fsum(weights)))


def _stray_amount(match: Match) -> float:
    """Print that is smaller than the target's counts by its area."""
    sizes = [_size(pair.mark) for pairs in match.regions for pair in pairs if pair.mark]
    marks = [m for run in match.stray if is_text(run) for m in run if m.text.isalnum()]
    usual = median(sizes or [1])
    return fsum(min(_size(mark) / usual, 1) ** 2 for mark in marks)


def _size(mark: Mark) -> float:
    return mark.box.band.thickness


def matched_semantic(match: Match) -> float:
    """1 − OCR's errors / the target's length."""
    pairs = [pair for pairs in match.regions for pair in pairs]
    return max(1 - (len(pairs) - match.agreeing) / sum(bool(p.expected) for p in pairs), 0.0)
