"""A benchmark's figures, with confidence intervals."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from common.seeds import rng_for

RESAMPLES, CONFIDENCE = 2000, 0.95


def estimate(tallies: Iterable[tuple[str, float, float]]) -> dict[str, float]:
    """From each picture's prompt, sum and divisor.

    Whole prompts are resampled, since the pictures of one prompt are alike.
    """
    by_prompt: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for prompt, total, divisor in tallies:
        by_prompt[prompt] += total, divisor
    sums = np.array(list(by_prompt.values()))  # [prompts, 2]
    draws = rng_for("bootstrap").multinomial(len(sums), [1 / len(sums)] * len(sums), RESAMPLES)
    totals, divisors = np.vstack([sums.sum(0), draws @ sums]).T
    value, *resampled = totals / divisors.clip(1e-12)
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return {"value": float(value), "low": float(low), "high": float(high), "prompts": len(sums)}
