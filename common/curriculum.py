"""POCA's curriculum: rank items by the current model's score, and move from easy to hard."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from lightning import Callback

from common.data import StepData
from common.errors import require, require_between, require_positive
from common.mixture import Mixture
from common.run_log import RunLog
from common.seeds import rng_for

BINS = ("easy", "medium", "hard")


@dataclass
class CurriculumConfig:
    # The shares of easy, medium and hard items in each stage. Stages are equally long.
    stages: list[list[float]] = field(
        default_factory=lambda: [[0.6, 0.3, 0.1], [0.4, 0.5, 0.1], [0.1, 0.6, 0.3]]
    )
    easy_from: float = 0.7  # of the ECDF of scores
    hard_up_to: float = 0.3
    trim: float = 0.05  # dropped at each end
    # Score a random pool this many times the size of what a stage draws. Null scores every item.
    pool: float | None = 2.0
    samples: int = 2  # per item

    def __post_init__(self) -> None:
        require(self.stages, "curriculum.stages is empty; use curriculum=null to have none")
        for shares in self.stages:
            require(
                len(shares) == 3 and min(shares) >= 0 and abs(sum(shares) - 1) < 1e-6,
                f"curriculum.stages: {shares} is not three shares that add up to 1",
            )
        require_between(self, 0, 0.49, "trim", prefix="curriculum.")
        require(
            self.trim < self.hard_up_to < self.easy_from < 1 - self.trim,
            "curriculum needs trim < hard_up_to < easy_from < 1 - trim",
        )
        require_positive(self, "samples", prefix="curriculum.")
        if self.pool is not None:
            require_positive(self, "pool", prefix="curriculum.")


def difficulty_bins(
    scores: np.ndarray, config: CurriculumConfig, rng: np.random.Generator
) -> list[np.ndarray]:
    """Positions in `scores` of the easy, medium and hard items. A high score is easy."""
    # Many items score exactly 0 or 1. Random tie-breaks keep each bin at its share.
    order = np.lexsort((rng.random(len(scores)), scores))
    ecdf = np.arange(1, len(scores) + 1) / len(scores)
    outliers = int(config.trim * len(scores) + 1e-9)
    kept = slice(outliers, len(scores) - outliers)
    order, ecdf = order[kept], ecdf[kept]
    easy, hard = ecdf >= config.easy_from, ecdf <= config.hard_up_to
    return [order[easy], order[~easy & ~hard], order[hard]]


class Learner(Protocol):
    run_log: RunLog

    @property
    def data(self) -> StepData: ...

    def score_items(self, items: Sequence[int], samples: int) -> list[float]:
        """How well the current weights do on each item, from 0 to 1."""


class Curriculum(Callback):
    def __init__(self, config: CurriculumConfig, learner: Learner, draws_per_step: int) -> None:
        self.config, self.learner, self.draws_per_step = config, learner, draws_per_step
        self.stage = -1
        self.planned_steps = learner.data.steps  # if steps is raised later, the last stage goes on

    def on_train_batch_start(self, trainer: Any, module: Any, step: int, *_: Any) -> None:
        stages = len(self.config.stages)
        stage = min(step * stages // self.planned_steps, stages - 1)
        if stage != self.stage:
            self.stage = stage
            self._begin_stage()
        self.learner.run_log.scalars({"curriculum/stage": stage + 1})

    def _begin_stage(self) -> None:
        config, data, started = self.config, self.learner.data, time.perf_counter()
        rng = rng_for(data.seed, "curriculum", self.stage)
        pool = np.arange(data.size)
        if config.pool is not None:
            draws = self.draws_per_step * self.planned_steps / len(config.stages)
            pool = rng.permutation(pool)[: int(np.ceil(config.pool * draws))]
        with torch.no_grad():
            scores = np.array(self.learner.score_items(pool.tolist(), config.samples))
        scores = np.nan_to_num(scores, nan=0, posinf=0, neginf=0)  # what cannot be scored is hard
        bins = [pool[places].tolist() for places in difficulty_bins(scores, config, rng)]
        data.use_mixture(Mixture(bins, list(config.stages[self.stage])))

        log = self.learner.run_log
        log.histogram("difficulty/score", scores)
        log.scalars({"difficulty/mean_score": scores.mean()})
        log.scalars({"time/difficulty": time.perf_counter() - started})

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self.stage, "planned_steps": self.planned_steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stage, self.planned_steps = state_dict["stage"], state_dict["planned_steps"]
