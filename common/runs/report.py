"""What a finished run shows: a table in the terminal, and report.png."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from rich.table import Table

from common.console import stdout
from common.io.files import replacing
from common.runs.folder import REPORT
from common.runs.log import read_metrics

PANELS_PER_ROW = 4
WIDTH = 14  # inches


def print_before_after(summary: Mapping[str, Any]) -> None:
    table = Table("held out", caption=f"{summary['steps']} steps, {summary['seconds']:.0f} s")
    for heading in ("before", "after", "change"):
        table.add_column(heading, justify="right")
    for name, before in summary["before"].items():
        after = summary["after"][name]
        table.add_row(name, f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}")
    stdout.print(table)


def draw_report(
    folder: Path,
    panels: Mapping[str, str],
    pictures: Mapping[str, Sequence[Image.Image]] | None = None,
) -> None:
    """Rows of pictures, then one plot per panel, of the metrics that its pattern matches."""
    rows, pictures = read_metrics(folder), pictures or {}
    columns = sorted({key for row in rows for key in row})
    matches = {
        title: list(filter(re.compile(keys).match, columns)) for title, keys in panels.items()
    }
    plots = {title: keys for title, keys in matches.items() if keys}
    strips = {title: _strip(row) for title, row in pictures.items()}
    per_row = min(len(plots), PANELS_PER_ROW)
    heights = [WIDTH * strip.shape[0] / strip.shape[1] + 0.1 for strip in strips.values()]
    heights += [WIDTH / per_row * 0.6] * -(-len(plots) // per_row)

    figure = Figure(figsize=(WIDTH, sum(heights) + 0.5 * len(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), per_row, height_ratios=heights)
    for number, (title, strip) in enumerate(strips.items()):
        axes = figure.add_subplot(grid[number, :], title=title)
        axes.imshow(strip)
        axes.set_axis_off()
    for number, (title, keys) in enumerate(plots.items(), len(strips) * per_row):
        _plot(figure.add_subplot(grid[number], title=title, xlabel="step"), rows, keys)
    with replacing(folder / REPORT) as partial:
        figure.savefig(partial, dpi=100)


def _strip(pictures: Sequence[Image.Image]) -> np.ndarray:
    height = min(picture.height for picture in pictures)
    sizes = [(round(picture.width * height / picture.height), height) for picture in pictures]
    return np.hstack([np.asarray(p.resize(size)) for p, size in zip(pictures, sizes, strict=True)])


def _plot(axes: Axes, rows: list[dict[str, float]], keys: list[str]) -> None:
    for key in keys:
        steps, values = zip(*((row["step"], row[key]) for row in rows if key in row), strict=True)
        if key.startswith(("eval/", "held_out/")):
            axes.plot(steps, values, "o-", label=key, zorder=3)
        else:
            axes.plot(steps, values, label=key, linewidth=1, alpha=0.6)
    axes.legend(fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
