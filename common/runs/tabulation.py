"""Held-out results of several arms, with their spread over seeds."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.table import Table

from common.console import stdout
from common.io.files import read_text
from common.runs.curves import SECONDS, Curve, by_arm, metrics_in


def results(curves: Sequence[Curve], at_seconds: float | None = None) -> list[list[str]]:
    """A heading, the base model, and each arm: mean ± standard deviation over its seeds.

    At each run's end, or read off its curve after `at_seconds` of training.
    """
    metrics = metrics_in(curves, "eval/")

    def cell(runs: Sequence[Curve], metric: str, seconds: float) -> str:
        lines = [line for run in runs if (line := run.series(metric, SECONDS)).size]
        return _spread([np.interp(seconds, *line) for line in lines], 3)

    table = [["", "seeds", *(metric.removeprefix("eval/") for metric in metrics), SECONDS]]
    table.append(["base", "", *(cell(curves[:1], metric, 0) for metric in metrics), ""])
    for arm, runs in by_arm(curves).items():
        end = np.inf if at_seconds is None else at_seconds
        times = _spread([min(run.rows[-1][SECONDS], end) for run in runs], 0)
        table.append([arm, str(len(runs)), *(cell(runs, metric, end) for metric in metrics), times])
    return table


def _spread(values: Sequence[float], digits: int) -> str:
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{deviation}" if values else ""


def shortest_time(curves: Sequence[Curve]) -> float:
    return min(curve.rows[-1][SECONDS] for curve in curves)


def beside(table: list[list[str]], published: Path) -> list[list[str]]:
    """With the columns of a CSV file added, whose first column names the arms."""
    (_, *heading), *rows = csv.reader(read_text(published).splitlines())
    figures = {"": heading} | {arm: cells for arm, *cells in rows}
    return [row + figures.get(row[0], [""] * len(heading)) for row in table]


def markdown(table: list[list[str]]) -> str:
    heading, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def print_results(curves: Sequence[Curve]) -> None:
    for title, seconds in [("at the end", None), ("after equal time", shortest_time(curves))]:
        heading, *rows = results(curves, seconds)
        table = Table(*heading, title=f"Held out, {title}")
        for row in rows:
            table.add_row(*row)
        # In a narrow terminal, lines may wrap but no figure is cut short.
        table.width = stdout.measure(table, options=stdout.options.update(width=10_000)).maximum
        stdout.print(table, crop=False)
