"""Figures that compare runs. A line is the mean over seeds, and its band their range."""

from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from common.curves import Curve, aligned, by_arm

PANELS_PER_ROW = 3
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
                colour, label = COLOURS[number % len(COLOURS)], f"{arm} ({len(runs)})"
                (handles[label],) = panel.plot(x, y.mean(0), color=colour)
                panel.fill_between(x, y.min(0), y.max(0), color=colour, alpha=0.15, linewidth=0)
    labels = [label.replace("$", r"\$") for label in handles]  # a name is no formula
    figure.legend(handles.values(), labels, loc="outside right upper", title="runs (seeds)")
    return figure
