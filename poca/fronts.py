"""Groups of samples as a run stores them, and pictures of their Pareto fronts."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from common.files import write_json

GROUPS = "groups"  # a folder in a run, with a file for each evaluated step


def save_groups(run: Path, step: int, names: Sequence[str], rewards: Tensor) -> None:
    """`rewards` is [groups, G, K]."""
    columns = dict(zip(names, rewards.movedim(-1, 0).tolist(), strict=True))
    write_json(run / GROUPS / f"step-{step:06}.json", {"step": step, "rewards": columns})
