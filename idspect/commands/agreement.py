"""`idspect eval` on labelled pictures: how well the Inspector's flags agree with the labels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from common.errors import InputError
from common.text.characters import is_ideograph
from idspect.commands.score import inspected
from idspect.judge.inspector import Inspector
from idspect.labels import Labelled


def agreement(inspector: Inspector, rows: Sequence[Labelled]) -> dict[str, dict[str, float]]:
    outcomes = defaultdict(list)
    for row, report in zip(rows, inspected(inspector, rows), strict=True):
        if isinstance(report, InputError):
            raise report
        outcomes["pictures"].append((row.is_faulty, not report.passed))
        for is_fault, character in zip(row.faults, report.characters, strict=True):
            if is_fault is not None and character.expected.isalnum():
                script = "ideographs" if is_ideograph(character.expected) else "letters"
                outcomes[script].append((is_fault, character.status != "sound"))
    # A picture's verdict alone names its sound characters, but never its faulty ones.
    is_marked = any(True in row.faults for row in rows)
    return {k: _measures(v) for k, v in outcomes.items() if is_marked or k == "pictures"}


def _measures(outcomes: Sequence[tuple[bool | None, bool]]) -> dict[str, float]:
    faulty, flagged = np.array(outcomes, bool).T
    hits = (faulty & flagged).sum()
    return {
        "count": len(faulty),
        "faulty": int(faulty.sum()),
        "precision": hits / max(flagged.sum(), 1),
        "recall": hits / max(faulty.sum(), 1),
        "f1": 2 * hits / max(faulty.sum() + flagged.sum(), 1),
        "sound_flagged": (flagged & ~faulty).sum() / max((~faulty).sum(), 1),
    }
