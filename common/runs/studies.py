"""Ablations: each arm of a study is trained with each seed, and their curves go into one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.config.loading import load_config
from common.console import console
from common.errors import InputError, require
from common.processes import is_first_process
from common.runs.curves import CURVES, read_curves, write_curves
from common.runs.tabulation import print_results

Command = Callable[[Sequence[str]], Any]  # takes `[PRESET|FILE] [key=value …]`


@dataclass
class Study:
    out: str = "runs/ablations/study"
    base: str = "poca"  # a preset or file of the training command
    settings: list[str] = field(default_factory=list)  # as key=value, for every arm
    arms: dict[str, list[str] | None] = field(default_factory=dict)  # each one's own; null drops it
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])

    def __post_init__(self) -> None:
        require(self.seeds and self.chosen, "a study needs seeds and arms")
        for arm in self.arms:
            require(arm == Path(arm).name and arm.strip("."), f"the arm {arm} must name a folder")

    @property
    def chosen(self) -> list[str]:
        return [arm for arm, settings in self.arms.items() if settings is not None]

    def folder(self, arm: str, seed: int) -> Path:
        return Path(self.out) / arm / f"seed-{seed}"

    def arguments(self, arm: str, seed: int) -> list[str]:
        given = (*self.settings, *(self.arms[arm] or []))
        settings = [setting.replace("{seed}", str(seed)) for setting in given]
        return [self.base, *settings, f"seed={seed}", f"out={self.folder(arm, seed)}"]


def run_study(arguments: Sequence[str], presets: str, check: Command, train: Command) -> None:
    """`check` gives an arm's config."""
    study = load_config(Study, arguments, presets)
    # Seed by seed, so that an unfinished study is still even.
    runs = [(arm, seed) for seed in study.seeds for arm in study.chosen]
    layouts = set()
    for arm, seed in runs:  # the last arm's misspelling should not wait for hours
        try:
            trainer = check(study.arguments(arm, seed)).trainer
        except InputError as error:
            raise InputError(f"the arm {arm}: {error}") from None
        layouts.add((trainer.devices, trainer.nodes))
    # Every rank runs this whole command, so all of them must take part in every arm.
    require(len(layouts) == 1, "all arms need the same trainer.devices and trainer.nodes")
    curves, is_first = [], is_first_process()
    for arm, seed in runs:
        if is_first:
            console.rule(f"{arm}, seed {seed}")
        train(study.arguments(arm, seed))
        if is_first:
            curves += read_curves([study.folder(arm, seed)], label=arm)
            write_curves(Path(study.out) / CURVES, curves)
    if is_first:
        print_results(curves)
