"""Which sample belongs to which group, update, rank and micro-batch. It is plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from common.batches import batched_by, deal
from common.seeds import rng_for, seed_for
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.policy.rollout import Request


class Sample(NamedTuple):
    group: int
    member: int


Hands = list[list[Sequence[Sample]]]  # each rank's micro-batches


@dataclass(frozen=True)
class Plan:
    step: int
    prompts: Sequence[Prompt]  # one for each group
    requests: dict[Sample, Request]
    trained: list[int]  # the denoising steps that add noise and train
    groups: list[list[int]]  # of each update
    updates: list[Hands]
    micro_batch: int

    @classmethod
    def make(
        cls,
        config: PolicyConfig,
        prompts: Sequence[Prompt],
        step: int,
        ranks: int,
        micro_batch: int,
    ) -> "Plan":
        seed, shared, requests = config.seed, config.rollout.shared_noise, {}
        for group, prompt in enumerate(prompts):
            for member in range(config.group_size):
                start = seed_for(seed, "start", step, group, shared or member)
                path = seed_for(seed, "path", step, group, member)
                requests[Sample(group, member)] = Request(prompt, start, path)
        # Prompts come sorted by difficulty, so taking turns gives each update some of every kind.
        count = config.updates_per_step
        groups = [list(range(first, len(prompts), count)) for first in range(count)]
        updates, dealt = [], 0
        for own in groups:
            samples = [Sample(g, member) for g in own for member in range(config.group_size)]
            updates.append(
                deal(samples, micro_batch, lambda s: prompts[s.group].size, ranks, dealt)
            )
            dealt += sum(map(len, updates[-1]))
        trained = config.rollout.draw_noisy_steps(rng_for(seed, "noisy steps", step))
        return cls(step, prompts, requests, sorted(trained), groups, updates, micro_batch)

    def rollouts(self) -> Hands:
        return [
            [batch for hand in hands for batch in hand] for hands in zip(*self.updates, strict=True)
        ]

    def starts(self) -> list[list[Sequence[Request]]]:
        """Each rank's different starts, of all its groups, in batches."""
        return [
            batched_by(
                dict.fromkeys(self.requests[sample].start for batch in hand for sample in batch),
                self.micro_batch,
                lambda request: request.prompt.size,
            )
            for hand in self.rollouts()
        ]

    def chosen(self, hands: Hands, is_wanted: Callable[[Sample], bool]) -> Hands:
        """The wanted samples in batches, each with the rank that drew it."""
        return [
            batched_by(
                (sample for batch in hand for sample in batch if is_wanted(sample)),
                self.micro_batch,
                lambda sample: self.prompts[sample.group].size,
            )
            for hand in hands
        ]


def levelled(hands: Hands) -> Hands:
    """Move as few batches as leave no rank with more than one above another."""
    hands = [list(hand) for hand in hands]
    while len(most := max(hands, key=len)) > len(fewest := min(hands, key=len)) + 1:
        fewest.append(most.pop())
    return hands
