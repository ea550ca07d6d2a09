"""The logged metrics of several runs, grouped into arms that differ in more than their seed."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.errors import InputError, require
from common.io.files import as_text_cell, read_text, write_text
from common.runs.folder import METRICS, learning_settings
from common.runs.log import read_metrics

CURVES = "curves.csv"
SECONDS = "seconds"  # of training and difficulty scoring, without evaluation


@dataclass(frozen=True)
class Curve:
    arm: str
    seed: int
    rows: list[dict[str, float]]

    def series(self, metric: str, against: str = "step") -> np.ndarray:
        """[2, N]: x and y of the rows that have `metric`."""
        return (
            np.array([(row[against], row[metric]) for row in self.rows if metric in row])
            .reshape(-1, 2)
            .T
        )


def read_curves(paths: Sequence[Path], label: str | None = None) -> list[Curve]:
    """From run folders, and from tables that `write_curves` made."""
    curves: list[Curve] = []
    arms: dict[str, str] = {}  # by settings
    for path in paths:
        if (table := path / CURVES if path.is_dir() else path).is_file():
            curves += _read_table(table)
            continue
        rows = read_metrics(path)
        require(rows, f"{path} is no run that has started: it has no {METRICS}")
        settings = learning_settings(path)
        seed = settings.pop("seed")
        name = path.resolve().name
        name = label or (str(path) if name in arms.values() or name.startswith("seed-") else name)
        curves.append(Curve(arms.setdefault(repr(settings), name), seed, _with_seconds(rows)))
    return curves


def _with_seconds(rows: list[dict[str, float]]) -> list[dict[str, float]]:
    evaluating = np.cumsum([row.get("time/evaluation", 0) for row in rows])
    return [
        row | {SECONDS: max(row.get("time/elapsed", 0) - float(spent), 0)}
        for row, spent in zip(rows, evaluating, strict=True)
    ]


def write_curves(path: Path, curves: Sequence[Curve]) -> None:
    text = io.StringIO()
    columns = sorted({key for curve in curves for row in curve.rows for key in row})
    writer = csv.DictWriter(text, ["arm", "seed", *columns], lineterminator="\n")
    writer.writeheader()
    for curve in curves:
        for row in curve.rows:
            cells = {key: f"{value:.5g}" for key, value in row.items()}
            writer.writerow(
                {
                    "arm": as_text_cell(curve.arm),
                    "seed": curve.seed,
                    **cells,
                    "step": int(row["step"]),
                }
            )
    write_text(path, text.getvalue())


def _read_table(path: Path) -> list[Curve]:
    runs = defaultdict(list)
    try:
        for row in csv.DictReader(io.StringIO(read_text(path))):
            run = row.pop("arm").removeprefix("'"), int(row.pop("seed"))
            runs[run].append({key: float(cell) for key, cell in row.items() if cell})
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is no table of curves") from None
    return [Curve(*run, rows) for run, rows in runs.items()]


def by_arm(curves: Sequence[Curve]) -> dict[str, list[Curve]]:
    arms = defaultdict(list)
    for curve in curves:
        arms[curve.arm].append(curve)
    return arms


def metrics_in(curves: Sequence[Curve], prefix: str) -> list[str]:
    keys = (key for curve in curves for row in curve.rows for key in row)
    return [key for key in dict.fromkeys(keys) if key.startswith(prefix)]


def aligned(curves: Sequence[Curve], metric: str, against: str) -> tuple[np.ndarray, np.ndarray]:
    """x [N] and y [curves, N], as far as all the curves that have `metric` reach."""
    lines = [line for curve in curves if (line := curve.series(metric, against)).size]
    if not lines:
        return np.empty(0), np.empty((0, 0))
    x = min(lines, key=lambda line: line[0, -1])[0]
    return x, np.array([np.interp(x, *line) for line in lines])
