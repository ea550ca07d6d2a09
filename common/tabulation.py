"""Held-out results of several arms, with their spread over seeds."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.table import Table

from common.curves import SECONDS, Curve, by_arm, metrics_in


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


def print_results(curves: Sequence[Curve]) -> None:
    shortest = min(curve.rows[-1][SECONDS] for curve in curves)
    for title, seconds in [("at the end", None), ("after equal time", shortest)]:
        heading, *rows = results(curves, seconds)
        table = Table(*heading, title=f"Held out, {title}")
        for row in rows:
            table.add_row(*row)
        Console(markup=False).print(table)
