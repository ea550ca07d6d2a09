from itertools import accumulate
from pathlib import Path

import pytest
from helpers import run
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.text.characters import gb2312
from idspect import decompose, ids_reward
from idspect.lexicon.ids import OPERANDS, Node, parse, split_characters, tokenize
from idspect.lexicon.table import Lexicon, gb18030, load_lexicon


def composed(parts):
    return st.sampled_from(sorted(OPERANDS)).flatmap(
        lambda op: st.tuples(*[parts] * OPERANDS[op]).map(lambda chosen: Node(op, chosen))
    )


trees = st.recursive(st.sampled_from(["一", "人", "{12}"]).map(Node), composed, max_leaves=12)


@given(st.lists(trees, max_size=4))
def test_trees_survive_being_written_and_read(line):
    tokens = tokenize("〾" + "".join(token for tree in line for token in tree.tokens()))
    assert [parse(character) for character in split_characters(tokens)] == line


@pytest.mark.parametrize("sequence", ["", "⿰人", "人人", "⿾" * 10_000 + "人"], ids=len)
def test_what_is_not_one_tree_is_refused(sequence):
    with pytest.raises(InputError):
        parse(tokenize(sequence))


def test_hand_worked_characters():
    assert decompose("从") == ["⿰", "人", "人"]
    assert "".join(decompose("明 a1，天")) == "⿰⿴囗一⿵⺆⿱一一⿱一⿻一人"
    assert "{108}" in decompose("骨")  # the mainland form
    assert decompose("Hello, 2027!") == []


def test_every_gb18030_ideograph_is_one_tree():
    lexicon = load_lexicon()
    assert len(set(gb18030())) == 87_887
    assert all(len(split_characters(lexicon.tokens(character))) == 1 for character in gb18030())
    assert len(lexicon.vocabulary) < 500 and {"？", "〾"}.isdisjoint(lexicon.vocabulary)
    assert all(lexicon.tree(c).tokens() == decompose(c) for c in gb18030()[::97])


def test_no_two_gb2312_characters_collide_and_common_components_stay_open():
    assert len({tuple(decompose(character)) for character in gb2312()}) == len(gb2312())
    assert all(len(decompose(character)) > 1 for character in "十田言")


def test_a_cycle_ends_at_the_depth_cap():
    assert Lexicon({"甲": "⿰甲一"}).tokens("甲").count("⿰") == 10


def test_the_packaged_table_agrees_with_babelstones_file(shared_data):
    ours, theirs = load_lexicon(), load_lexicon(shared_data / "IDS.TXT")
    differing = {c for c in gb18030() if ours.tokens(c) != theirs.tokens(c)}
    # They are two editions of the data, between which a few rare characters were corrected.
    assert len(differing) <= 18 and differing.isdisjoint(gb2312())


def test_decompose_prints_the_tree_from_either_lexicon():
    assert "⿴  日" in run("idspect", "decompose", "明").stdout
    entries = "\ufeff# mine\r\nU+660E\t明\t^⿱日月$(J)\t^⿰日月$(G)\r\n"
    Path("IDS.TXT").write_text(entries, "utf-8")
    assert "明 = ⿰ 日 月" in run("idspect", "decompose", "明", "--lexicon", "IDS.TXT").stdout
    Path("BAD.TXT").write_text(entries + "U+4ECE\t从\t^⿰人$(G)", "utf-8")
    result = run("idspect", "decompose", "明", "--lexicon", "BAD.TXT", status=2)
    assert "BAD.TXT, row 3: ⿰ lacks a part" in result.stderr


@given(st.lists(st.sampled_from("⿰⿲⿾一人"), max_size=7))
def test_any_tokens_are_one_tree_or_are_refused(tokens):
    # In prefix order, places stay open until the last token and no longer.
    open_places = list(accumulate((OPERANDS.get(token, 0) - 1 for token in tokens), initial=1))
    if open_places[-1] == 0 and all(open_places[:-1]):
        assert parse(tokens).tokens() == tokens
    else:
        with pytest.raises(InputError):
            parse(tokens)


def test_a_shared_placeholder_is_no_match():
    lexicon = Lexicon.from_forms([("𠀀", "G", "⿰人？"), ("𠀁", "G", "⿰人？")])
    assert ids_reward([lexicon.tokens("𠀀")], "𠀁", lexicon=lexicon) == 0


def test_a_lexicon_may_nest_to_the_limit_but_not_explode():
    Path("deep.txt").write_text(f"U+660E\t明\t^{'⿾' * 255}日$(G)", "utf-8")
    assert "⿾ 日" in run("idspect", "decompose", "明", "--lexicon", "deep.txt").stdout
    Path("bomb.txt").write_text(f"U+20000\t𠀀\t^{'⿰𠀀' * 100}𠀀$(G)", "utf-8")
    result = run("idspect", "decompose", "明", "--lexicon", "bomb.txt", status=2)
    assert "bomb.txt: 𠀀 expands to over 256 tokens" in result.stderr
