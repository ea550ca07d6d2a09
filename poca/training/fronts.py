"""Groups of samples as a run stores them, and pictures of their Pareto fronts."""

import json
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from common.io.files import check_format, read_text, write_json
from common.runs.plots import panels
from poca.pareto import pareto_sets, standardized

GROUPS = "groups"  # a folder in a run, with a file for each evaluated step


def save_groups(run: Path, step: int, names: Sequence[str], rewards: Tensor) -> None:
    """`rewards` is [groups, G, K]."""
    columns = dict(zip(names, rewards.movedim(-1, 0).tolist(), strict=True))
    write_json(run / GROUPS / f"step-{step:06}.json", {"step": step, "rewards": columns})


def read_groups(path: Path) -> tuple[list[str], Tensor]:
    """The rewards' names, and [groups, G, K] without the groups that have a non-finite one."""
    stored = json.loads(read_text(path))
    check_format(stored.get("format"), path)
    columns = np.array(list(stored["rewards"].values()), np.float32)  # null becomes NaN
    rewards = torch.from_numpy(columns).movedim(0, -1)
    return list(stored["rewards"]), rewards[rewards.isfinite().flatten(1).all(1)]


def plot_fronts(names: Sequence[str], group: Tensor) -> Figure:
    """One group [G, K], seen along each pair of rewards. The fronts are those of all K."""
    best, worst = pareto_sets(standardized(group))
    kinds = [
        ("P⁺", best, "^", "tab:green"),
        ("P⁻", worst, "v", "tab:red"),
        ("left out", ~best & ~worst, "o", "silver"),
    ]
    pairs = list(combinations(range(len(names)), 2))
    figure, axes = panels(len(pairs))
    for panel, (x, y) in zip(axes, pairs, strict=True):
        panel.set(xlabel=names[x], ylabel=names[y])
        for label, chosen, marker, colour in kinds:
            panel.scatter(group[chosen, x], group[chosen, y], c=colour, marker=marker, label=label)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure
