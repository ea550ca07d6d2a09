"""Sharing a list of work between processes. With one process, all of this is the identity."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from common.batches import batched

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def wait_for_all() -> None:
    gather([])


def in_lockstep(
    share: Sequence[Item], batch_size: int, filler: Item
) -> list[tuple[Sequence[Item], bool]]:
    """Batches of this rank's share, and whether each is real. All ranks get equally many.

    Under FSDP every pass of the network is a collective, so a rank that runs out of work must
    go on with `filler`. Otherwise it would only wait, so this costs no time.
    """
    batches = [(batch, True) for batch in batched(share, batch_size)]
    return batches + [([filler], False)] * (max(gather([len(batches)])) - len(batches))


def map_my_share(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], batch_size: int
) -> Iterator[Result]:
    """A result for each batch of this rank's share. It must be run to its end."""
    for batch, is_real in in_lockstep(my_share(items), batch_size, filler=items[0]):
        result = work(batch)
        if is_real:
            yield result


def map_shared(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], batch_size: int
) -> list[Result]:
    """Run `work` on batches of `items`, split between the ranks. Every rank gets all results."""
    return gather([result for batch in map_my_share(work, items, batch_size) for result in batch])


def sum_gradients(parameters: Sequence[torch.Tensor]) -> None:
    """Add up all ranks' gradients in one call. A rank that made no backward pass adds zeros."""
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    total = torch.cat([gradient.flatten() for gradient in gradients])
    if dist.is_initialized():
        dist.all_reduce(total)
    for parameter, part in zip(
        parameters, total.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.grad = torch.empty_like(parameter).copy_(part.view(parameter.shape))
