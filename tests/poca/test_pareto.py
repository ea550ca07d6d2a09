import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from poca import advantages, pareto_sets
from poca.objectives import clipped_loss, sample_weights
from poca.training.metrics import group_metrics

# Few values, so that ties are common.
shapes = st.tuples(st.integers(1, 3), st.integers(1, 8), st.integers(1, 4))
rewards = arrays("float32", shapes, elements=st.sampled_from([0, 0.25, 0.5, 1])).map(torch.tensor)


def dominates(a, b):
    return all(x >= y for x, y in zip(a, b, strict=True)) and a != b


@given(rewards)
def test_pareto_sets_equal_brute_force(rewards):
    best, worst = pareto_sets(rewards)
    groups = rewards.tolist()
    assert best.tolist() == [[not any(dominates(o, s) for o in g) for s in g] for g in groups]
    assert worst.tolist() == [[not any(dominates(s, o) for o in g) for s in g] for g in groups]


@given(rewards)
def test_selection_only_zeroes_the_summed_advantage(rewards):
    best, worst = pareto_sets(rewards)
    summed = advantages(rewards, "sum")
    assert torch.equal(advantages(rewards), summed * (best | worst))
    assert torch.equal(advantages(rewards, "pareto_best"), summed * best)


@given(rewards)
def test_a_rewards_unit_does_not_matter(rewards):
    scales = torch.tensor([1024, 2**-30, 1, 8])[: rewards.shape[-1]]
    torch.testing.assert_close(advantages(rewards * scales), advantages(rewards))


def test_a_hand_worked_group():
    # Standardised: (-1, -1, 1, 1) and (-1, 1, -1, 1). Their sum, (-2, 0, 0, 2), has deviation √2.
    rewards = torch.tensor([[0, 10], [0, 30], [1, 10], [1, 30.0]])
    assert advantages(rewards).tolist() == pytest.approx([-(2**0.5), 0, 0, 2**0.5])
    assert advantages(rewards, "sum", weights=[1, 0]).tolist() == [-1, -1, 1, 1]
    metrics = group_metrics(rewards[None], ["a", "b"], torch.ones(1, 2).bool())
    assert metrics["groups/conflict_rate"].tolist() == [[False, True, True, False]]
    assert metrics["pareto/hypervolume"].tolist() == [30]


def test_rounding_is_no_signal():
    flat = torch.tensor([0.1 + 0.2, 0.3, 0.3000001, 0.3])
    varying = torch.tensor([0.1, 0.7, 0.3, 0.9])
    assert not advantages(flat[:, None]).any()
    assert torch.equal(advantages(torch.stack([flat, varying], 1)), advantages(varying[:, None]))
    assert not advantages(torch.stack([varying, 1 - varying], 1)).any()


def test_a_non_finite_reward_silences_only_its_group():
    rewards = torch.tensor([[[0, 0], [1, torch.nan]], [[0, 0], [1, 1]]])
    assert advantages(rewards).tolist() == [[0, 0], [-1, 1]]


def test_the_objective_by_hand():
    ratio, advantage = torch.tensor([1.5, 0.5, 1.5, 0.5]), torch.tensor([1.0, 1, -1, -1])
    assert clipped_loss(ratio, advantage, 0.2).tolist() == pytest.approx([-1.2, -0.5, 1.5, 0.8])
    selected = torch.tensor([[True, True, False], [False, True, False]])
    assert sample_weights(selected).tolist() == [[0.25, 0.25, 0], [0, 0.5, 0]]
