"""Sharing a list of work between processes. With one process, all of this is the identity."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from common.batches import deal
from common.errors import OutOfMemory, StepFailed

Item = TypeVar("Item")
Result = TypeVar("Result")


class Ranks:
    # Under FSDP every pass of the network is a collective, which all ranks must make together.
    in_lockstep = False


def my_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def rank_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def my_share(items: Sequence[Item]) -> Sequence[Item]:
    """This rank's contiguous part of `items`. It may be empty."""
    rank, world = my_rank(), rank_count()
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


def my_turns(hands: Sequence[Sequence[Item]], filler: Item) -> list[tuple[Item, bool]]:
    """This rank's work, and whether each piece is real. In lockstep `filler` makes up the count."""
    mine = hands[my_rank()]
    missing = max(map(len, hands)) - len(mine) if Ranks.in_lockstep else 0
    return [(piece, True) for piece in mine] + [(filler, False)] * missing


@contextmanager
def failing_together() -> Iterator[None]:
    """If the block fails on one rank, it fails on all, so that they can still save."""
    failures: list[StepFailed] = []
    try:
        yield
    except torch.OutOfMemoryError as error:
        if Ranks.in_lockstep:
            raise  # the others are inside a pass, and cannot be told
        failures.append(OutOfMemory(str(error)))
    except StepFailed as error:
        failures.append(error)
    if failures := gather(failures):
        raise failures[0]


def map_shared(
    work: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    batch_size: int,
    kind: Callable[[Item], Hashable] = lambda _: None,
) -> list[Result]:
    """Run `work` on batches of one kind, split between the ranks. Every rank gets all results."""
    hands = deal(range(len(items)), batch_size, lambda n: kind(items[n]), rank_count())
    placed: list[tuple[int, Result]] = []
    with failing_together():
        for places, is_real in my_turns(hands, filler=[0]):
            results = work([items[place] for place in places])
            placed += zip(places, results, strict=True) if is_real else []
    return [result for _, result in sorted(gather(placed), key=lambda pair: pair[0])]


def sum_gradients(parameters: Sequence[torch.Tensor]) -> None:
    """Add up all ranks' gradients in one call. A rank that made no backward pass adds zeros."""
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    if dist.is_initialized():
        total = torch.cat([gradient.flatten() for gradient in gradients])
        dist.all_reduce(total)
        parts = total.split([gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view(gradient.shape))
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
