"""Fitting the regression that makes one probability of all clues, and measuring a judge."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

from idspect.fitting.examples import Examples
from idspect.synth.lookalikes import LOOKALIKE
from idspect.synth.specimens import KINDS
from idspect.verifier.model import CLUES, FAULTY_SHARE, LETTER, READ, UNREAD, Verifier, all_clues

# Real lettering is kinder to OCR than ours, and stranger to the networks that learned from ours.
MISREAD_SHARE, STRANGE_SHARE = 0.01, 0.03  # of sound glyphs
LENIENCY = 0.8  # log-odds for ideographs: the threshold at which real ones are flagged under 1%
FALSE_FLAGS = 0.01
READER_CLUES = slice(CLUES.index("critic"), None)
OCR_CLUES, AGREES = slice(CLUES.index("ocr_odds"), CLUES.index("critic")), CLUES.index("ocr_agrees")


def fit_fusion(verifier: Verifier, head: Tensor, examples: Examples) -> None:
    clues, kinds = all_clues(head, examples["clues"]), examples["kinds"]
    blind = clues.clone()
    blind[:, READER_CLUES] = 0
    for kind, given, rows in [
        (READ, clues, kinds == READ),
        (UNREAD, blind, kinds != LETTER),
        (LETTER, blind, kinds == LETTER),
    ]:
        labels = examples["label"][rows].numpy()
        if 0 < (labels == 0).mean() < 1:
            factors = regression(*_as_in_real_pictures(given[rows].double().numpy(), labels))
            factors[0] += LENIENCY * (kind != LETTER)
            verifier.fusion[kind] = torch.from_numpy(factors)


def _as_in_real_pictures(clues: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Clues, whether each glyph is sound, and its weight."""
    sound, faulty = clues[labels == 0], clues[labels > 0]
    is_misread = sound[:, AGREES] == 0
    weights = np.where(is_misread, MISREAD_SHARE / max(is_misread.sum(), 1), 1 / len(sound))
    weights *= (1 - FAULTY_SHARE) / weights.sum()
    # A strange glyph looks malformed to our networks, while OCR reads it as any sound one.
    malformed = clues[(labels > 0) & (labels != KINDS.index(LOOKALIKE))]
    strange = np.resize(malformed, sound.shape)
    strange[:, OCR_CLUES], strange[:, 0] = sound[:, OCR_CLUES], 1
    shares = weights * (1 - STRANGE_SHARE), weights * STRANGE_SHARE
    return (
        np.vstack([sound, strange, faulty]),
        np.repeat([True, False], [2 * len(sound), len(faulty)]),
        np.concatenate([*shares, np.full(len(faulty), FAULTY_SHARE / len(faulty))]),
    )


def regression(clues: np.ndarray, is_sound: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """No clue may count against its own sense: a generator would learn to use that."""

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        odds = clues @ factors
        value = weights @ (np.logaddexp(0, odds) - is_sound * odds)
        return value, (weights * (expit(odds) - is_sound)) @ clues

    bounds = [(None, None), *[(0, None)] * (clues.shape[1] - 1)]
    return minimize(loss, np.zeros(clues.shape[1]), jac=True, bounds=bounds).x


def measure_catches(odds: Tensor, examples: Examples) -> dict[str, float]:
    """Of the faults that OCR reads as the right character, the share caught at 1% false flags.

    The false flags are counted among the sound glyphs that OCR reads rightly.
    """
    labels, is_letter = examples["label"], examples["kinds"] == LETTER
    forgiven = examples["clues"][:, AGREES - OCR_CLUES.start] > 0
    caught = {}
    for rows, kinds in [
        (~is_letter, {kind: labels == label for label, kind in enumerate(KINDS) if label}),
        (is_letter, {"letters": labels > 0}),
    ]:
        sound = odds[rows & forgiven & (labels == 0)].float()
        for kind, is_of_kind in kinds.items():
            if len(sound) and len(faulty := odds[rows & forgiven & is_of_kind]):
                caught[kind] = float((faulty < sound.quantile(FALSE_FLAGS)).float().mean())
    return caught
