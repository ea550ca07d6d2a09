"""`poca ablate`: each arm of a study with each seed, and their curves in one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from common.config import load_config
from common.console import console
from common.curves import CURVES, read_curves, write_curves
from common.errors import InputError, require
from common.tabulation import print_results
from poca.config import PolicyConfig
from poca.parts import Drawing, Judges
from poca.train import train


@dataclass
class Study:
    out: str = "runs/ablations/study"
    base: str = "poca"  # a preset or file of `poca train`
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
        own = self.arms[arm] or []
        return [self.base, *self.settings, *own, f"seed={seed}", f"out={self.folder(arm, seed)}"]


def ablate(arguments: Sequence[str]) -> None:
    study = load_config(Study, arguments, "ablations")
    for arm in study.chosen:  # the last arm's misspelling should not wait for hours
        try:
            config = load_config(PolicyConfig, study.arguments(arm, study.seeds[0]), "poca")
            Drawing.from_config(config), Judges.from_config(config)
        except InputError as error:
            raise InputError(f"the arm {arm}: {error}") from None
    curves = []
    for seed in study.seeds:  # seed by seed, so that an unfinished study is still even
        for arm in study.chosen:
            console.rule(f"{arm}, seed {seed}")
            train(study.arguments(arm, seed))
            curves += read_curves([study.folder(arm, seed)], label=arm)
        write_curves(Path(study.out) / CURVES, curves)
    print_results(curves)
