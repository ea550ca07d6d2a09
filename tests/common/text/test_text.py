import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.text.characters import gb2312, ned, normalize
from common.text.fonts import default_face
from common.text.quotes import quoted_spans, without_quoted_spans


@pytest.mark.parametrize(
    ("prompt", "spans"),
    [
        ('a sign that says "Open" and “欢迎”', ["Open", "欢迎"]),
        ("写着「出口」和『入口』的牌子", ["出口", "入口"]),
        ("the baker's sign by the dogs' bowl", []),
        ("the baker’s sign says ‘Joe’s Bread’", ["Joe’s Bread"]),
        ("the baker's sign says 'Joe's Bread' in red", ["Joe's Bread"]),
        ("the café's and the dogs' sign says 'Café's'", ["Café's"]),
        ("a '90s poster of the dogs' home", []),
        ('a "don\'t stop" sign, "" and " "', ["don't stop"]),
        ("牌子写着'你好'和‘再见’", ["你好", "再见"]),
    ],
)
def test_quoted_spans(prompt, spans):
    assert quoted_spans(prompt) == spans


@given(
    st.lists(
        st.tuples(
            st.sampled_from(['""', "“”", "「」"]), st.text("ab明 '7", min_size=1).map(str.strip)
        ),
        max_size=4,
    )
)
def test_whatever_is_quoted_comes_back(quotations):
    prompt = "it's " + " and ".join(f"{marks[0]}{text}{marks[1]}" for marks, text in quotations)
    assert quoted_spans(prompt) == [text for _, text in quotations if text]


def test_one_rule_for_width_case_and_space_but_not_for_script():
    assert normalize("Ａb　c，１") == "abc,1"
    assert ned("龍", "龙") == 0
    assert ned("Helo World", "hello world") == pytest.approx(0.9)
    assert ned("abcd", "ab") == 0.5


def test_gb2312_has_its_published_size():
    assert [len(gb2312(level)) for level in (1, 2, None)] == [3755, 3008, 6763]


def test_the_bundled_face_is_the_mainland_one_and_names_what_it_lacks():
    assert default_face().family == "Noto Sans CJK SC"
    with pytest.raises(InputError, match=r"U\+1F600"):
        default_face().check_covers("好😀")


@given(st.text("ab é明'\"‘’“”「」9s", max_size=30))
def test_any_prompt_gives_its_own_spans_in_order(prompt):
    rest = prompt
    for span in quoted_spans(prompt):
        _, found, rest = rest.partition(span)
        assert found and span == span.strip()
    assert len(without_quoted_spans(prompt)) <= len(prompt)


@given(st.lists(st.sampled_from(["it's", "dogs'", "l’été", "Joe’s", "café's", "a", "明"])))
def test_apostrophes_alone_quote_nothing(words):
    assert quoted_spans(" ".join(words)) == []
