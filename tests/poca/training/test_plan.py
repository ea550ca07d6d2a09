from collections import Counter

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.training.plan import Plan, levelled


def make(sides, group_size, updates, ranks, micro_batch):
    config = PolicyConfig(
        prompts_per_step=len(sides), group_size=group_size, updates_per_step=updates
    )
    prompts = [Prompt(str(n), width=side, height=side) for n, side in enumerate(sides)]
    return Plan.make(config, prompts, 0, ranks, micro_batch)


def samples_in(hands):
    return Counter(sample for hand in hands for batch in hand for sample in batch)


@given(
    st.lists(st.sampled_from([None, 32, 64]), min_size=1, max_size=12),
    st.integers(2, 9),
    *(st.integers(1, most) for most in (4, 9, 7)),
    st.floats(0, 1),
)
def test_every_update_is_even_before_and_after_selection(
    sides, group_size, updates, ranks, micro_batch, kept
):
    assume(updates <= len(sides) and ranks <= len(sides) * group_size)
    plan, rng = make(sides, group_size, updates, ranks, micro_batch), np.random.default_rng(0)
    assert samples_in(plan.rollouts()) == Counter(list(plan.requests)) and all(plan.rollouts())
    for groups, hands in zip(plan.groups, plan.updates, strict=True):
        assert {sample.group for sample in samples_in(hands)} == set(groups)
        wanted = {sample for sample in samples_in(hands) if rng.random() < kept}
        selected = levelled(plan.chosen(hands, wanted.__contains__))
        assert samples_in(selected) == Counter(wanted)
        for dealt in (hands, selected):
            assert max(map(len, dealt)) - min(map(len, dealt)) <= 1
            for batch in (batch for hand in dealt for batch in hand):
                assert len(batch) <= micro_batch and len({sides[s.group] for s in batch}) == 1


def test_the_large_recipe_on_eight_ranks():
    plan = make([None] * 48, group_size=16, updates=2, ranks=8, micro_batch=16)
    for hands in plan.updates:  # three whole groups each
        assert [[len({s.group for s in b}) for b in hand] for hand in hands] == [[1, 1, 1]] * 8
    assert [[len(batch) for batch in hand] for hand in plan.starts()] == [[6]] * 8
    hardest = set(range(38, 48))  # a step's prompts come sorted by difficulty
    assert [len(hardest.intersection(groups)) for groups in plan.groups] == [5, 5]
