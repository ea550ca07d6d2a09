"""Noticing from a run's metrics that its pictures are getting worse."""

from collections.abc import Collection, Sequence
from itertools import product
from statistics import fmean

from common.text.prompts import Prompt

SPREAD, DIVERSITY = "held_out/{}_spread", "held_out/diversity"
# A measure has fallen when it lost this many of its standard deviations over the pictures, and
# more than chance would give.
FALL, STANDARD_ERRORS = 0.25, 2
LEAST_PICTURES = 4  # fewer say nothing of that deviation
LEAST_DIVERSITY = 0.5  # of what it was at first
MOST_DRIFT = 0.5  # the default run ends near 0.07
ADVICE = "Look at rollouts.html; a lower lr or a higher kl_weight protects them"
Row = dict[str, float]


def harm(rows: Sequence[Row], measures: Collection[str], prompts: Sequence[Prompt]) -> str | None:
    """What to warn of, after the evaluation in the last row."""
    evaluated = [row for row in rows if DIVERSITY in row]
    if len(evaluated) < 2:
        return None
    first, last = evaluated[0], evaluated[-1]
    floors = {DIVERSITY: LEAST_DIVERSITY * first[DIVERSITY]}
    kinds = {"": prompts, "_no_text": [prompt for prompt in prompts if not prompt.text]}
    for measure, (kind, own) in product(measures, kinds.items()):
        key, spread = f"eval/{measure}{kind}", SPREAD.format(measure + kind)
        if key in first and len(own) >= LEAST_PICTURES:
            floors[key] = first[key] - max(FALL, STANDARD_ERRORS / len(own) ** 0.5) * first[spread]
    falls = [_moved(k, first[k], last[k]) for k, low in floors.items() if last.get(k, low) < low]
    if not falls:
        return None
    rises = f", while {', '.join(risen)}" if (risen := _risen_rewards(rows)) else ""
    return f"the pictures are getting worse: {', '.join(falls)}{rises}. {ADVICE}"


def runaway(drift: float) -> str | None:
    """A model can be ruined in a few steps, long before its next evaluation."""
    if drift <= MOST_DRIFT:
        return None
    return f"the pictures are getting worse, or changing wholly: drift is {drift:.2f}. {ADVICE}"


def _risen_rewards(rows: Sequence[Row]) -> list[str]:
    """From the first third of the steps to the last."""
    risen = []
    for key in (key for key in rows[-1] if key.startswith("reward/")):
        values = [row[key] for row in rows if key in row]
        third = max(len(values) // 3, 1)
        if (then := fmean(values[:third])) < (now := fmean(values[-third:])):
            risen.append(_moved(key, then, now))
    return risen


def _moved(key: str, then: float, now: float) -> str:
    return f"{key} {'rose' if now > then else 'fell'} from {then:.3f} to {now:.3f}"
