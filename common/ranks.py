"""Sharing a list of work between processes. With one process, all of this is the identity."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_first_process() -> bool:
    """Also answers before the processes have joined, from what launchers put in the environment."""
    rank = os.getenv("RANK") or os.getenv("SLURM_PROCID") or os.getenv("LOCAL_RANK") or "0"
    return int(rank) == 0


def my_share(items: Sequence[Item]) -> Sequence[Item]:
    """This rank's contiguous part of `items`. It may be empty."""
    if not dist.is_initialized():
        return items
    rank, world = dist.get_rank(), dist.get_world_size()
    return items[len(items) * rank // world : len(items) * (rank + 1) // world]


def gather(share: list[Result]) -> list[Result]:
    """Undo `my_share`: every rank gets all ranks' results, in the items' order."""
    if not dist.is_initialized():
        return share
    shares: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(shares, share)
    return [result for part in shares for result in part]


def map_shared(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], batch_size: int
) -> list[Result]:
    """Run `work` on batches of `items`, split between the ranks."""
    return gather(
        [result for batch in batched(my_share(items), batch_size) for result in work(batch)]
    )


def batched(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def sum_gradients(parameters: Sequence[torch.Tensor]) -> None:
    """Add up all ranks' gradients in one call. A rank that made no backward pass adds zeros."""
    if not dist.is_initialized():
        return
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    total = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(total)
    for parameter, part in zip(
        parameters, total.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.grad = torch.empty_like(parameter).copy_(part.view(parameter.shape))
