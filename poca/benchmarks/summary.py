"""A benchmark's figures, with confidence intervals.

Whole prompts are resampled, since the pictures of one prompt are alike.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from common.seeds import rng_for

RESAMPLES, CONFIDENCE = 2000, 0.95
Tally = tuple[str, float, float]  # a picture's prompt, its sum, and what that is divided by


def estimate(tallies: Iterable[Tally]) -> dict[str, float]:
    sums = _by_prompt(tallies)
    return _interval(_resampled(list(sums.values())), len(sums))


def estimate_change(tallies: Iterable[Tally], base: Iterable[Tally]) -> dict[str, float]:
    """Paired: both models are resampled on the same prompts."""
    after, before = _by_prompt(tallies), _by_prompt(base)
    both = [prompt for prompt in after if prompt in before]
    ours, theirs = (_resampled([sums[prompt] for prompt in both]) for sums in (after, before))
    return _interval(ours - theirs, len(both))


def _by_prompt(tallies: Iterable[Tally]) -> dict[str, np.ndarray]:
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for prompt, total, divisor in tallies:
        sums[prompt] += total, divisor
    return {prompt: pair for prompt, pair in sums.items() if pair[1]}


def _resampled(pairs: Sequence[np.ndarray]) -> np.ndarray:
    """The ratio of all, then those of resamples that depend on the number of prompts alone."""
    if not pairs:
        return np.array([math.nan])
    sums, rng = np.array(pairs), rng_for("bootstrap")  # [prompts, 2]
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    totals, divisors = np.array([sums.sum(0), *(sums[draw].sum(0) for draw in draws)]).T
    return totals / divisors


def _interval(ratios: np.ndarray, prompts: int) -> dict[str, float]:
    low = high = math.nan
    if prompts > 1:
        # Plain percentiles are too narrow for few prompts, by as much as z is below Student's t.
        spread = stdtrit(prompts - 1, (1 - CONFIDENCE) / 2) * math.sqrt(prompts / (prompts - 1))
        low, high = np.quantile(ratios[1:], [ndtr(spread), ndtr(-spread)])
    return {"value": float(ratios[0]), "low": float(low), "high": float(high), "prompts": prompts}
