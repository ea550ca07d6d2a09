"""A step's rewards, which may be worked out while its later pictures are still being drawn."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from common.errors import InputError, StepFailed
from common.text.prompts import Prompt
from common.training.ranks import gather
from poca.rewards import Reward, score


class Scores:
    """In the background, OCR uses the cores that a rollout on an accelerator leaves idle."""

    def __init__(self, rewards: Mapping[str, Reward], in_background: bool) -> None:
        self._rewards = rewards
        self._worker = ThreadPoolExecutor(1) if in_background else None
        self._batches: list[Callable[[], Tensor]] = []

    def add(self, images: Tensor, prompts: Sequence[Prompt]) -> None:
        job = partial(torch.no_grad()(score), self._rewards, images, prompts)
        self._batches.append(self._worker.submit(job).result if self._worker else job)

    def collect(self, group_size: int) -> Tensor:
        """All ranks' rewards [groups, group, rewards], on every rank."""
        if self._worker:
            self._worker.shutdown()
        rows, failures = [], []
        try:
            rows = [row for batch in self._batches for row in batch().tolist()]
        except InputError as error:
            failures = [str(error)]
        if failures := gather(failures):  # all ranks stop together, so that they can still save
            raise StepFailed(failures[0])
        return torch.tensor(gather(rows)).unflatten(0, (-1, group_size))
