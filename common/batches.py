"""Cutting a list of work into batches."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def batched(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _by_kind(items: Iterable[Item], kind: Callable[[Item], Hashable]) -> list[list[Item]]:
    kinds = defaultdict(list)
    for item in items:
        kinds[kind(item)].append(item)
    return list(kinds.values())


def batched_by(
    items: Iterable[Item], size: int, kind: Callable[[Item], Hashable]
) -> list[Sequence[Item]]:
    """No batch mixes kinds."""
    return [batch for alike in _by_kind(items, kind) for batch in batched(alike, size)]


def deal(
    items: Iterable[Item], size: int, kind: Callable[[Item], Hashable], hands: int, first: int = 0
) -> list[list[Sequence[Item]]]:
    """Batches for each hand, which mix no kinds. Neighbours stay together where they can.

    Batches are cut smaller until every hand has equally many, or each holds one item. The hands
    from `first` on get those that are left over.
    """
    kinds = _by_kind(items, kind)
    counts = [-(-len(alike) // size) for alike in kinds]
    while sum(counts) % hands and sum(counts) < sum(map(len, kinds)):
        counts[max(range(len(kinds)), key=lambda n: len(kinds[n]) / counts[n])] += 1
    dealt: list[list[Sequence[Item]]] = [[] for _ in range(hands)]
    for alike, count in zip(kinds, counts, strict=True):
        owners = sorted((first + number) % hands for number in range(count))
        for n, owner in enumerate(owners):
            dealt[owner].append(alike[len(alike) * n // count : len(alike) * (n + 1) // count])
        first += count
    return dealt
