"""What a training step reports. docs/metrics.md defines each value."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations

import moocore
import numpy as np
import torch
from torch import Tensor
from torchmetrics import MeanMetric

from common.training.ranks import gather
from poca.pareto import advantages, pareto_sets, standardized


class Means:
    """Named running means, over all ranks. A name need not occur on every rank or step."""

    def __init__(self) -> None:
        self._metrics: dict[str, MeanMetric] = defaultdict(
            lambda: MeanMetric(nan_strategy="ignore", sync_on_compute=False)
        )

    def add(self, values: Mapping[str, Tensor | float]) -> None:
        for name, value in values.items():
            self._metrics[name].update(torch.as_tensor(value).detach().float().cpu())

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if torch.cuda.is_initialized():
            torch.cuda.current_stream().synchronize()  # the rewards' stream may go on
        self.add({f"time/{phase}": time.perf_counter() - started})

    def pop(self) -> dict[str, float]:
        # torchmetrics' own sync would hang on a name that only some ranks have seen.
        states = gather([(name, metric.metric_state) for name, metric in self._metrics.items()])
        self._metrics.clear()
        for name, state in states:
            self._metrics[name].merge_state(state)
        used = {name: metric for name, metric in self._metrics.items() if metric.weight > 0}
        self._metrics.clear()
        return {name: float(metric.mean_value / metric.weight) for name, metric in used.items()}


def diversity(thumbnails: np.ndarray) -> Tensor:
    """[groups, G, values] to [groups]: the root mean square difference between two members."""
    return (2 * torch.from_numpy(thumbnails).var(1).mean(1)).sqrt()


def group_metrics(rewards: Tensor, names: Sequence[str], judged: Tensor) -> dict[str, Tensor]:
    """Of finite rewards [groups, G, K]. `judged` [groups, K] says which rewards apply."""
    scores = standardized(rewards)
    best, worst = pareto_sets(scores)
    advantage = advantages(rewards, "sum")
    against_its_front = (best & ~worst & (advantage < 0)) | (worst & ~best & (advantage > 0))
    origin = [0.0] * len(names)
    volumes = [moocore.hypervolume(group, ref=origin, maximise=True) for group in rewards.numpy()]
    correlations = scores.mT @ scores / scores.shape[1]  # [groups, K, K]
    columns = {name: rewards[judged[:, n], :, n] for n, name in enumerate(names)}
    pairs = combinations(enumerate(names), 2)
    return {
        **{f"reward/{name}": own for name, own in columns.items() if len(own)},
        **{f"spread/{name}": own.std(1) for name, own in columns.items() if len(own)},
        **{f"correlation/{a}_{b}": correlations[:, i, j] for (i, a), (j, b) in pairs},
        "pareto/best_size": best.sum(1),
        "pareto/worst_size": worst.sum(1),
        "pareto/in_both": best & worst,
        "pareto/wrong_sign": against_its_front[best | worst],
        "pareto/hypervolume": torch.tensor(volumes),
        "groups/conflict_rate": (scores > 0).any(2) & (scores < 0).any(2),
        "groups/flat": (advantage == 0).all(1),
    }
