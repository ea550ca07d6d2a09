import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.text.characters import gb2312
from idspect import decompose, ids_reward, semantic_reward
from idspect.judge.graded import combined

phrases = st.text(gb2312(1), min_size=1, max_size=5)


def crops(*texts):
    return [decompose(text) for text in texts]


@pytest.mark.parametrize(
    ("read", "target", "reward"),
    [
        ("本店 欢迎光临！", "欢迎光临", 1),
        ("ＯＰＥＮ24h", ["Open", "24 H"], 1),
        ("欢迎先临", "欢迎光临", 0.75),
        ("完全不同的一长串字", "欢迎", 0),
        ("", "欢迎", 0),
        ("龍", "龙", 0),
    ],
)
def test_semantic_reward(read, target, reward):
    assert semantic_reward(read, target) == reward


def test_an_empty_target_is_refused():
    with pytest.raises(InputError, match="empty"):
        semantic_reward("a", " ")


def test_f1_by_hand():
    assert ids_reward([["⿰", "人", "人"]], "从") == 1
    assert ids_reward([["⿰", "人", "女"]], "从") == pytest.approx(2 * 2 / (3 + 3))
    assert ids_reward([["⿰", "人", "人"], ["女"]], "从") == pytest.approx(2 * 3 / (3 + 4))
    assert ids_reward([], "从") == ids_reward([[]], "从") == 0


@given(st.lists(phrases, min_size=1, max_size=5), st.data())
def test_the_right_crops_score_one_in_any_order(regions, data):
    assert ids_reward(crops(*data.draw(st.permutations(regions))), regions) == 1


@given(st.lists(phrases, max_size=5), phrases, st.data())
def test_crop_order_never_matters(read, target, data):
    shuffled = data.draw(st.permutations(read))
    assert ids_reward(crops(*read), target) == ids_reward(crops(*shuffled), target)


def test_scrambled_characters_cost():
    assert ids_reward(crops("临光迎欢"), "欢迎光临") < 0.7


def test_a_duplicated_crop_earns_nothing_even_where_text_is_missing():
    once, whole = len(decompose("欢迎光临")), len(decompose("欢迎光临谢谢惠顾"))
    reward = ids_reward(crops("欢迎光临", "欢迎光临"), ["欢迎光临", "谢谢惠顾"])
    assert reward == pytest.approx(2 * once / (whole + 2 * once))


@pytest.mark.parametrize("drawn", range(1, 9))
def test_a_repeated_phrase_is_credited_as_often_as_the_target_has_it(drawn):
    reward = ids_reward(crops(*["加油"] * drawn), ["加油"] * 6)
    assert reward == pytest.approx(2 * min(drawn, 6) / (6 + drawn))


def test_the_other_matchings():
    target, swapped = ["欢迎", "光临"], crops("光临", "欢迎")
    assert ids_reward(swapped[::-1], target, "concatenation") == 1
    assert ids_reward(swapped, target, "concatenation") < 0.7
    assert ids_reward(crops("临光迎欢"), target, "character") == 1
    assert ids_reward(crops("欢迎光"), target, "character") == 0.75
    assert ids_reward(crops("再见"), target, "consistency", transcripts=["再见"]) == 1
    assert ids_reward(swapped, target, "consistency", transcripts=target) < 0.7


def test_every_longtext_target_scores_one_against_itself(shared_data):
    lines = (shared_data / "longtext" / "text_prompts_zh.jsonl").read_text("utf-8").splitlines()
    for regions in (json.loads(line)["text"] for line in lines):
        assert ids_reward(crops(*regions[::-1]), regions) == 1


def test_the_graded_reward_by_hand():
    mean, worst, stray = (1 + 0.8 + 0.25 * 0.2) / 2.25, 1 - 0.15 * 0.2, 1 - 0.4 * 1 / 3.25
    assert combined([1, 0.8, 0.2], [1, 1, 0.25], 1) == pytest.approx(mean * worst * stray)
    assert combined([1] * 199 + [0], [1] * 200, 0) < 0.85


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.floats(0, 1), st.floats(0, 50))
def test_the_graded_reward_never_rises_as_a_credit_falls_or_stray_text_comes(credits, by, stray):
    weights = [1] * len(credits)
    worse = combined([credits[0] * by, *credits[1:]], weights, stray)
    assert 0 <= worse <= combined(credits, weights, 0) + 1e-12 <= 1 + 1e-12
