"""A step's rewards, which may be worked out while its later pictures are still being drawn."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from common.ocr.pictures import to_array
from common.text.prompts import Prompt
from poca.rewards import Reward, score_rows

THUMBNAIL_SIDE = 16


class Verdict(NamedTuple):
    """All that is kept of a picture. None of it is on the accelerator."""

    rewards: list[float]  # some may be `Placed`
    thumbnail: np.ndarray
    picture: np.ndarray | None


class Scores:
    """In the background, rewards have a thread of their own, and on a GPU a stream too."""

    def __init__(self, rewards: Mapping[str, Reward], in_background: bool) -> None:
        self._rewards = rewards
        self._worker = ThreadPoolExecutor(1) if in_background else None
        self._keys: list[Hashable] = []
        self._batches: list[Callable[[], list[Verdict]]] = []

    def add(
        self,
        keys: Sequence[Hashable],
        images: Tensor,
        prompts: Sequence[Prompt],
        is_shown: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        job: Any = partial(self._judge, images, prompts, list(map(is_shown, keys)))
        if self._worker and images.is_cuda:
            stream = _side_stream(images.device)
            images.record_stream(stream)  # so that its memory is not reused while it is read
            job = partial(_on_stream, stream, torch.cuda.current_stream().record_event(), job)
        self._keys += keys
        self._batches.append(self._worker.submit(job).result if self._worker else job)

    @torch.no_grad()
    def _judge(self, images: Tensor, prompts: Sequence[Prompt], shown: list[bool]) -> list[Verdict]:
        rows = score_rows(self._rewards, images, prompts)
        images = images.nan_to_num()  # of a run that has diverged
        pictures = [to_array(x) if kept else None for x, kept in zip(images, shown, strict=True)]
        return list(map(Verdict, rows, thumbnails(images), pictures))

    def collect(self) -> list[tuple[Any, Verdict]]:
        try:
            verdicts = [verdict for batch in self._batches for verdict in batch()]
        finally:
            self._batches.clear()
            if self._worker:
                self._worker.shutdown(cancel_futures=True)
        return list(zip(self._keys, verdicts, strict=True))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the whole run, since each stream keeps a pool of memory."""
    return torch.cuda.Stream(device)


def _on_stream(stream: Any, drawn: Any, job: Callable[[], list[Verdict]]) -> list[Verdict]:
    torch.cuda.set_device(stream.device)  # a new thread starts on the first GPU
    stream.wait_event(drawn)
    with torch.cuda.stream(stream):
        return job()


def thumbnails(images: Tensor) -> np.ndarray:
    """[N, 3 · 16 · 16], by which pictures of any size are compared."""
    return F.adaptive_avg_pool2d(images.float(), THUMBNAIL_SIDE).flatten(1).cpu().numpy()
