import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.training.curriculum import CurriculumConfig, adaptive_shares, difficulty_bins, ecdf
from common.training.mixture import Mixture


def test_bins_follow_the_ecdf_without_the_outliers():
    scores = np.arange(20)[::-1] / 20  # the ECDF of item i is (20 - i) / 20
    bins = difficulty_bins(scores, CurriculumConfig(), np.random.default_rng(0))
    assert [sorted(items) for items in bins] == [
        list(range(1, 7)),
        list(range(7, 14)),
        list(range(14, 19)),
    ]


@given(st.lists(st.sampled_from([0.0, 0.5, 1.0]), min_size=100, max_size=100))
def test_ties_leave_each_bin_its_share(scores):
    scores = np.array(scores)
    easy, medium, hard = difficulty_bins(scores, CurriculumConfig(), np.random.default_rng(0))
    assert (len(easy), len(medium), len(hard)) == (26, 39, 25)
    assert scores[easy].min() >= scores[medium].max() >= scores[medium].min() >= scores[hard].max()


def test_draws_follow_the_shares_and_skip_empty_bins():
    rng = np.random.default_rng(0)
    items, origins = Mixture([[0], [1, 2], []], [0.6, 0.2, 0.2]).draw(4000, rng)
    assert np.mean(np.array(items) == 0) == pytest.approx(0.75, abs=0.02)
    assert origins == [min(item, 1) for item in items]
    assert Mixture([[], [7], []], [1, 0, 0]).draw(2, rng) == ([7, 7], [1, 1])


def test_the_ecdf_and_adaptive_shares_by_hand():
    scores = torch.tensor([[0.2, 5], [0.9, 5], [0.2, 1], [0.1, 7]])
    assert (4 * ecdf(scores)).tolist() == [[3, 3], [4, 3], [3, 1], [1, 4]]
    assert adaptive_shares([0, 0.1, 0.6]) == pytest.approx([0.1, 0.2, 0.7])
    assert adaptive_shares([None, 0.3, 0.1]) == pytest.approx([0.4, 0.4, 0.2])
    assert adaptive_shares([0, 0, 0]) == pytest.approx([1 / 3] * 3)
