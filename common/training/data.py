"""The DataModule layer: a step's batch is a function of the seed, the step and the mixture."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from common.training.mixture import Mixture

Batch = TypeVar("Batch")


class StepData(LightningDataModule, Generic[Batch]):
    """Subclasses write `make_batch`.

    Lightning's loader yields only step numbers, and `training_step` asks for `batch(step)`.
    Lightning fetches before callbacks run, so a loader of batches would draw a stage's first
    step from the previous stage's mixture.
    """

    def __init__(self, steps: int, seed: int, size: int = 0, workers: int = 0) -> None:
        super().__init__()
        self.steps, self.seed, self.workers = steps, seed, workers
        self.size = size  # how many items a curriculum can rank
        self.mixture = Mixture.uniform(size)
        self.steps_done = 0
        self._prefetched: Iterator[Batch] | None = None

    def make_batch(self, step: int) -> Batch:
        raise NotImplementedError

    def batch(self, step: int) -> Batch:
        if not self.workers:
            return self.make_batch(step)
        if self._prefetched is None:
            steps = range(step, self.steps)
            self._prefetched = iter(_loader(_Batches(self), sampler=steps, workers=self.workers))
        return next(self._prefetched)

    def use_mixture(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self._prefetched = None  # the workers drew ahead from the old one

    def train_dataloader(self) -> DataLoader:
        return _loader(range(self.steps_done, self.steps))

    def state_dict(self) -> dict[str, Any]:
        mixture = self.mixture
        return {"steps_done": self.steps_done, "bins": mixture.bins, "shares": mixture.shares}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.steps_done = state_dict["steps_done"]
        self.use_mixture(Mixture(state_dict["bins"], state_dict["shares"]))


class _Batches(Dataset):
    def __init__(self, data: StepData) -> None:
        self.data = data

    def __getitem__(self, step: int) -> Any:
        return self.data.make_batch(step)


def _loader(source: Any, sampler: Sequence[int] | None = None, workers: int = 0) -> DataLoader:
    # Without a generator of its own, a loader would consume the global random state.
    return DataLoader(
        source, batch_size=None, sampler=sampler, num_workers=workers, generator=torch.Generator()
    )
