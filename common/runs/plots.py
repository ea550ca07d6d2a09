"""Figures that compare runs. A line is the mean over seeds, and its band their range."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import uniform_filter1d

from common.runs.curves import Curve, aligned, by_arm, metrics_in

PANELS_PER_ROW = 3
SMOOTH_POINTS = 15  # a longer curve is a running mean over that fraction of its length
_PAIRS = colormaps["tab20"]
COLOURS = [_PAIRS(n) for n in (*range(0, 20, 2), *range(1, 20, 2))]  # the dark ones first


def panels(count: int) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, PANELS_PER_ROW), -(-count // PANELS_PER_ROW)
    figure = Figure(figsize=(4.2 * columns + 2, 3.2 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_curves(curves: Sequence[Curve], metrics: Sequence[str], against: str = "step") -> Figure:
    figure, axes = panels(len(metrics))
    handles = {}
    for panel, metric in zip(axes, metrics, strict=True):
        panel.set(title=metric, xlabel=against)
        for number, (arm, runs) in enumerate(by_arm(curves).items()):
            x, y = aligned(runs, metric, against)
            if len(x):
                y = uniform_filter1d(y, max(len(x) // SMOOTH_POINTS, 1), mode="nearest")
                colour, label = COLOURS[number % len(COLOURS)], f"{arm} ({len(runs)})"
                handles[label] = _band(panel, x, y, colour, label)
    labels = [label.replace("$", r"\$") for label in handles]  # a name is no formula
    figure.legend(handles.values(), labels, loc="outside right upper", title="runs (seeds)")
    return figure


def plot_difficulty(runs: Sequence[Curve]) -> Figure:
    """The ECDF of the prompts' scores at the start of each stage, for the seeds of one arm."""
    tenths = sorted(metrics_in(runs, "difficulty/score_from_"))
    shares = np.array([[run.series(tenth)[1] for tenth in tenths] for run in runs])
    figure, (panel,) = panels(1)
    edges = np.linspace(0.1, 1, len(tenths))
    for stage, ecdfs in enumerate(shares.cumsum(1).transpose(2, 0, 1)):  # [seeds, tenths]
        _band(panel, edges, ecdfs, COLOURS[stage], f"stage {stage + 1}")
    panel.set(xlabel="score", ylabel="share of prompts below it", ylim=(0, 1))
    panel.legend()
    return figure


def plot_measures(measures: Mapping[str, Mapping[str, float]], xlabel: str) -> Figure:
    """A line for each column of a table that a command printed with `--json`."""
    figure, (panel,) = panels(1)
    for name in next(iter(measures.values())):
        panel.plot(list(measures), [row[name] for row in measures.values()], "o-", label=name)
    panel.set(xlabel=xlabel)
    panel.legend()
    return figure


def _band(panel: Axes, x: np.ndarray, y: np.ndarray, colour: Any, label: str) -> Line2D:
    panel.fill_between(x, y.min(0), y.max(0), color=colour, alpha=0.15, linewidth=0)
    return panel.plot(x, y.mean(0), color=colour, label=label)[0]
