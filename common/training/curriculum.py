"""POCA's curriculum: rank items by the current model's score, and move from easy to hard."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from lightning import Callback

from common.errors import require, require_between, require_positive
from common.runs.log import RunLog
from common.seeds import rng_for
from common.training.data import StepData
from common.training.mixture import Mixture

BINS = ("easy", "medium", "hard")
MEMORY = 0.8  # of a bin's signal, each time one of its items is drawn
LEAST_SHARE = 0.1  # so that a neglected bin is still watched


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
    # Draw from each bin in proportion to how much its items have lately had to teach. The
    # stages then only say when items are ranked anew, and what the first step draws.
    adaptive: bool = False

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
    ranks = np.arange(1, len(scores) + 1) / len(scores)
    outliers = int(config.trim * len(scores) + 1e-9)
    kept = slice(outliers, len(scores) - outliers)
    order, ranks = order[kept], ranks[kept]
    easy, hard = ranks >= config.easy_from, ranks <= config.hard_up_to
    return [order[easy], order[~easy & ~hard], order[hard]]


def ecdf(scores: torch.Tensor) -> torch.Tensor:
    """[N, K]: for each score, the share of its column that is no higher."""
    columns = scores.T.contiguous()
    return torch.searchsorted(columns.sort().values, columns, right=True).T / len(scores)


def adaptive_shares(signals: Sequence[float | None]) -> list[float]:
    """A bin that has not been drawn from yet counts as the most promising one."""
    best = max(filter(None, signals), default=1.0)
    weights = np.array([best if signal is None else signal for signal in signals]) + 1e-9
    return (LEAST_SHARE + (1 - len(BINS) * LEAST_SHARE) * weights / weights.sum()).tolist()


class Learner(Protocol):
    run_log: RunLog
    # For each item of the last step, its bin and how much it had to teach.
    signals: Sequence[tuple[int, float]]

    @property
    def data(self) -> StepData: ...

    def score_items(self, items: Sequence[int], samples: int) -> list[float]:
        """How well the current weights do on each item, from 0 to 1."""


class Curriculum(Callback):
    def __init__(self, config: CurriculumConfig, learner: Learner, draws_per_step: int) -> None:
        self.config, self.learner, self.draws_per_step = config, learner, draws_per_step
        self.stage = -1
        self.planned_steps = learner.data.steps  # if steps is raised later, the last stage goes on
        self.signals: list[float | None] = [None] * len(BINS)

    def on_train_batch_start(self, trainer: Any, module: Any, step: int, *_: Any) -> None:
        stages = len(self.config.stages)
        stage = min(step * stages // self.planned_steps, stages - 1)
        if stage != self.stage:
            self._begin_stage(stage)
        self.learner.run_log.scalars({"curriculum/stage": stage + 1})

    def on_train_batch_end(self, *_: Any) -> None:
        if self.config.adaptive:
            for origin, signal in self.learner.signals:
                known = self.signals[origin]
                self.signals[origin] = signal + MEMORY * (0 if known is None else known - signal)
            self._mix(self.learner.data.mixture.bins)

    def _mix(self, bins: list[list[int]]) -> None:
        has_signals = any(signal is not None for signal in self.signals)
        shares = adaptive_shares(self.signals) if has_signals else self.config.stages[self.stage]
        self.learner.data.use_mixture(Mixture(bins, list(shares)))

    def _begin_stage(self, stage: int) -> None:
        config, data, started = self.config, self.learner.data, time.perf_counter()
        rng = rng_for(data.seed, "curriculum", stage)
        pool = np.arange(data.size)
        if config.pool is not None:
            draws = self.draws_per_step * self.planned_steps / len(config.stages)
            pool = rng.permutation(pool)[: int(np.ceil(config.pool * draws))]
        with torch.no_grad():
            scores = np.array(self.learner.score_items(pool.tolist(), config.samples))
        scores = np.nan_to_num(scores, nan=0, posinf=0, neginf=0)  # what cannot be scored is hard
        bins = [pool[places].tolist() for places in difficulty_bins(scores, config, rng)]
        self.stage = stage  # only now, so that a run saved while scoring failed scores again
        self._mix(bins)

        log = self.learner.run_log
        log.histogram("difficulty/score", scores)
        log.scalars({"difficulty/mean_score": scores.mean()})
        log.scalars({"time/difficulty": time.perf_counter() - started})

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self.stage, "planned_steps": self.planned_steps, "signals": self.signals}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stage, self.planned_steps = state_dict["stage"], state_dict["planned_steps"]
        self.signals = state_dict.get("signals", self.signals)
