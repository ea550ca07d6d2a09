"""`idspect eval --damage`: does the reward see one damaged glyph in a line of four?"""

from collections.abc import Sequence
from dataclasses import replace
from operator import gt
from statistics import fmean

import numpy as np
from rich.progress import track
from scipy.stats import mannwhitneyu

from common.console import console, warn
from common.text.characters import gb2312
from common.text.fonts import Face
from idspect.judge.inspector import Inspector
from idspect.judge.results import Glyph, Report
from idspect.lexicon.table import load_lexicon
from idspect.synth.damage import KINDS, STROKE_DAMAGE
from idspect.synth.lines import IDSynth, SynthConfig
from idspect.synth.pairs import Pair, draw_pair

MOST_STROKES_LOST = 4


def _unseen(inspector: Inspector) -> tuple[IDSynth, list[Face]]:
    synth = IDSynth(SynthConfig(damage_share=1), load_lexicon(inspector.lexicon), seed=0)
    if not synth.held_out_faces:
        warn("no held-out font is installed, so these fonts are not unseen; run `make fonts`")
    return synth, synth.held_out_faces or synth.faces


def growing_damage(inspector: Inspector, count: int) -> dict[str, dict[str, float]]:
    """By strokes lost, each reward's mean. The characters are common, as OCR knows those best."""
    synth, faces = _unseen(inspector)
    judges = {
        "ocr": replace(inspector, semantic_weight=1),
        "f1": replace(inspector, matching="crop", semantic_weight=0),
        "graded": replace(inspector, matching="graded", semantic_weight=0),
    }
    results = {}
    for lost in track(range(MOST_STROKES_LOST + 1), "", console=console):
        pairs = [
            draw_pair("missing", gb2312(1), faces, synth.strokes, number, max(lost, 1))
            for number in range(count)
        ]
        pictures = [pair.damaged if lost else pair.intact for pair in pairs]
        texts = [pair.text for pair in pairs]
        results[str(lost)] = {
            name: fmean(judge.score(pictures, texts)) for name, judge in judges.items()
        }
    return results


def pair_test(inspector: Inspector, count: int) -> dict[str, dict[str, float]]:
    """For each kind of damage, on characters and fonts that are held out of training."""
    synth, faces = _unseen(inspector)
    results = {}
    for kind in track(KINDS if synth.strokes.characters else STROKE_DAMAGE, "", console=console):
        pairs = [draw_pair(kind, synth.held_out, faces, synth.strokes, n) for n in range(count)]
        results[kind] = measure_pairs(inspector, pairs)
    return results


def measure_pairs(inspector: Inspector, pairs: Sequence[Pair]) -> dict[str, float]:
    texts = [pair.text for pair in pairs]
    pictures = [pair.intact for pair in pairs], [pair.damaged for pair in pairs]
    intact, damaged = (inspector.inspect_all(side, texts) for side in pictures)
    rewards = [[report.reward or 0 for report in side] for side in (intact, damaged)]
    f1 = replace(inspector, matching="crop", semantic_weight=0)
    harmed = [_glyph_at(report, pair.centre) for report, pair in zip(damaged, pairs, strict=True)]
    lowest = [min(report.glyphs, key=lambda g: g.quality, default=None) for report in damaged]
    return {
        "intact_wins": fmean(map(gt, *rewards)),
        "auroc": float(mannwhitneyu(*rewards).statistic) / len(pairs) ** 2,
        "located": fmean(bool(a) and a is b for a, b in zip(harmed, lowest, strict=True)),
        "flagged": fmean(bool(glyph and glyph.is_malformed) for glyph in harmed),
        "false_alarms": fmean([g.is_malformed for report in intact for g in report.glyphs] or [0]),
        "f1_wins": fmean(map(gt, *(f1.score(side, texts) for side in pictures))),
    }


def _glyph_at(report: Report, point: np.ndarray) -> Glyph | None:
    inside = (g for g in report.glyphs if (g.box[:2] <= point).all() and (point <= g.box[2:]).all())
    return next(inside, None)
