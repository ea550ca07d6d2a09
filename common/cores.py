"""Giving each core pictures of its own. Small networks gain little from sharing one out."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

from common.batches import batched

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_WORKERS = 4  # more would only wait for the interpreter's lock


def map_batches(
    work: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    at_once: int,
    device: torch.device,
) -> list[Result]:
    """`work` gives a result for each item of a batch. No more than `at_once` are under way."""
    threads = torch.get_num_threads() if device.type == "cpu" and len(items) > 1 else 1
    workers = min(threads, MOST_WORKERS)
    batches = batched(items, max(-(-min(len(items), at_once) // workers), 1))
    apply = _pool(workers, threads, os.getpid()).map if workers > 1 else map
    return [result for results in apply(work, batches) for result in results]


@cache
def _pool(workers: int, threads: int, process: int) -> ThreadPoolExecutor:
    """For each process, since a fork has none of its parent's threads."""
    pool, all_started = ThreadPoolExecutor(workers), Barrier(workers)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch resets its number
        torch.set_num_threads(threads // workers)
        all_started.wait()

    list(pool.map(take_share, range(workers)))
    torch.set_num_threads(threads)  # the last number that was set is that of any new thread
    return pool
