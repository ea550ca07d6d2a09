"""Matching pieces of a reading to spans of a target, in any order, crediting each place once.

Sequences are strings, one symbol per token. A set of target places is an int's bits.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import or_

import numpy as np
from rapidfuzz.distance import Levenshtein

MAX_OVERLAP = 0.5  # intersection over union, above which two spans are one match
RUNNERS_UP = 3  # spans kept beyond those that tie for the best
MAX_SPANS = 512
SEARCH_BUDGET = 5000  # nodes after the greedy answer; within it the assignment is exact


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    matched: int  # the target places that the piece matches exactly


def align(pieces: Sequence[str], target: str) -> list[Span | None]:
    """Each piece's span, or None where it would add nothing."""
    places: dict[str, int] = defaultdict(int)
    for index, symbol in enumerate(target):
        places[symbol] |= 1 << index
    spans = {piece: candidate_spans(piece, target, places) for piece in set(pieces)}
    # One fixed order, so that ties and the budget cannot depend on the order of the pieces.
    order = sorted(range(len(pieces)), key=lambda k: (-len(pieces[k]), pieces[k]))
    chosen = dict(zip(order, assign([spans[pieces[k]] for k in order]), strict=True))
    return [chosen[k] for k in range(len(pieces))]


def credited(spans: Sequence[Span | None]) -> int:
    return _union(spans).bit_count()


def _union(spans: Sequence[Span | None]) -> int:
    return reduce(or_, (span.matched for span in spans if span), 0)


def matched_places(piece: str, span: str) -> int:
    blocks = Levenshtein.editops(piece, span).as_matching_blocks()
    return sum(((1 << block.size) - 1) << block.b for block in blocks)


def candidate_spans(piece: str, target: str, places: dict[str, int]) -> list[Span]:
    """Semi-global alignments of `piece`, best first, after non-maximum suppression.

    None costs more than twice the best, so a repeated piece cannot pass for other text.
    """
    if not piece or not target:
        return []
    costs = end_costs(piece, places, len(target))
    best = int(costs.min())
    padded = np.pad(costs, 1, constant_values=len(piece))
    is_valley = (costs <= padded[:-2]) & (costs <= padded[2:])
    ends = np.flatnonzero(is_valley & (costs <= min(2 * best, len(piece) - 1)))
    spans: list[Span] = []
    suppressed, runners_up = np.zeros(len(costs), bool), 0
    for end in ends[np.lexsort((-ends, costs[ends]))].tolist():  # of equals, the longest first
        if suppressed[end]:
            continue
        cost = int(costs[end])
        runners_up += cost > best
        if runners_up > RUNNERS_UP or len(spans) == MAX_SPANS:
            break
        start = _start_of(piece, target, end, cost)
        spans.append(Span(start, end, matched_places(piece, target[start:end]) << start))
        # Spans of this length whose ends lie this close overlap by more than MAX_OVERLAP.
        reach = int((end - start - 1) * (1 - MAX_OVERLAP) / (1 + MAX_OVERLAP))
        suppressed[max(end - reach, 0) : end + reach + 1] = True
    return spans


def end_costs(piece: str, places: dict[str, int], length: int) -> np.ndarray:
    """[length + 1]: the edit distance from `piece` to the best span that ends at each place.

    Myers's bit-parallel algorithm with the bits along the target: `rises` and `falls` mark where
    a row of the table goes up or down by one. The first row is flat, so a span starts anywhere.
    """
    everywhere, rises, falls = (1 << length) - 1, 0, 0
    for symbol in piece:
        equal = places.get(symbol, 0)
        free = (((equal & rises) + rises) ^ rises) | equal | falls
        grows = ((falls | ((free | rises) ^ everywhere)) << 1 | 1) & everywhere
        shrinks = (rises & free) << 1
        rises = (shrinks | ((free | grows) ^ everywhere)) & everywhere
        falls = grows & free
    steps = _bits(rises, length).astype(np.int64) - _bits(falls, length)
    return np.concatenate([[len(piece)], steps]).cumsum()


def _bits(number: int, length: int) -> np.ndarray:
    packed = np.frombuffer(number.to_bytes(length // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=length, bitorder="little")


def _start_of(piece: str, target: str, end: int, cost: int) -> int:
    """The earliest start that attains `cost`. One step changes the distance by at most one."""
    start = max(end - len(piece) - cost, 0)
    while excess := Levenshtein.distance(piece, target[start:end]) - cost:
        start += excess
    return start


def assign(candidates: Sequence[Sequence[Span]]) -> list[Span | None]:
    """At most one span for each piece, so that together they match the most target places.

    Branch and bound, whose first descent is the greedy answer.
    """
    sizes = [max((span.matched.bit_count() for span in spans), default=0) for spans in candidates]
    unions = [_union(spans) for spans in candidates]
    # What the pieces from each one on could add at most, by count and by place.
    most = [*accumulate(reversed(sizes), initial=0)][::-1]
    reachable = [*accumulate(reversed(unions), or_, initial=0)][::-1]

    def options(piece: int, covered: int) -> list[Span | None]:
        gains = [((span.matched & ~covered).bit_count(), span) for span in candidates[piece]]
        useful = sorted((pair for pair in gains if pair[0]), key=lambda p: (-p[0], p[1].start))
        return [span for _, span in useful] or [None]

    best: tuple[Span | None, ...] = ()
    best_credit, budget = -1, SEARCH_BUDGET + len(candidates)
    stack: list[tuple[tuple[Span | None, ...], int]] = [((), 0)]
    while stack and (budget := budget - 1) >= 0:
        chosen, covered = stack.pop()
        piece = len(chosen)
        bound = min(covered.bit_count() + most[piece], (covered | reachable[piece]).bit_count())
        if bound <= best_credit:
            continue
        if piece == len(candidates):
            best, best_credit = chosen, bound
            continue
        for span in reversed(options(piece, covered)):
            stack.append(((*chosen, span), covered | (span.matched if span else 0)))
    return list(best)
