import re
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.text.quotes import quoted_spans, without_quoted_spans
from common.text.targets import as_regions, target_of

EVIDENT = {
    'a sign that says "Open" and “欢迎”': ["Open", "欢迎"],
    "写着「出口」和『入口』的牌子": ["出口", "入口"],
    "牌子写着'你好'和‘再见’": ["你好", "再见"],
    '招牌写着"开业"下面写着"大吉"': ["开业", "大吉"],
    'a "don\'t stop" sign, "" and " "': ["don't stop"],
    # Apostrophes.
    "the baker's sign by the dogs' bowl": [],
    "a '90s poster of the dogs' home": [],
    "a rock 'n' roll band, rockin' hard at 5 o'clock": [],
    "the baker’s sign says ‘Joe’s Bread’": ["Joe’s Bread"],
    "the café's and the dogs' sign says 'Café's'": ["Café's"],
    "a banner that says 'Farmers' Market'": ["Farmers' Market"],
    "a banner that says ‘Kids’ Menu’ in red": ["Kids’ Menu"],
    "'Fresh Eggs' at the farmers' market": ["Fresh Eggs"],
    "a poster for 'Rock 'n' Roll Night' on a wall": ["Rock 'n' Roll Night"],
    "a sign 'Guns N' Roses' and a cup 'Dunkin' Donuts'": ["Guns N' Roses", "Dunkin' Donuts"],
    "a timer shows '45s' in red": ["45s"],
    "a poster that says '80s Night'": ["80s Night"],
    "a shirt that says 'Class of '99' in gold": ["Class of '99"],
    "a card that says ''Tis the Season'": ["'Tis the Season"],
    "a sign that says 'Keep on Truckin''": ["Keep on Truckin'"],
    "'Lane 7', a rack with '20 kg' and a '57 Chevy": ["Lane 7", "20 kg"],
    "the letter 'n' in red": ["n"],
    # Feet and inches.
    'a 12" pizza box that says "HOT"': ["HOT"],
    "a 12” pizza box that says “HOT”": ["HOT"],
    'a 24"x36" poster says "Route 66" by a 6\'2" man and 12" plates': ["Route 66"],
    '一台55"电视，屏幕上写着"欢迎"': ["欢迎"],
    'a menu says "Try a 12" pizza today"': ['Try a 12" pizza today'],
    'a box says "12" PIZZA"': ['12" PIZZA'],
    'a box says “NEW 55" TV”': ['NEW 55" TV'],
    "a 6' fence with '24' on it": ["24"],
    'a\xa012"\xa0box\xa0says\xa0"HOT"': ["HOT"],
    'a 27" monitor on a desk': [],
    # One inside another.
    'a card reads "She said "yes" today" in gold': ['She said "yes" today'],
    "a card reads “She said “yes” today”": ["She said “yes” today"],
    "a card reads 'She said \"yes\"'": ['She said "yes"'],
    "a card reads \"She said 'yes'\"": ["She said 'yes'"],
    '写着"他说"你好""': ['他说"你好"'],
    "写着“读《三体》吧”": ["读《三体》吧"],
    # Other keyboards and programs.
    "封面上写着《三体》，下面写着“刘慈欣”": ["三体", "刘慈欣"],
    "【风格】写实，招牌写着【开业】": ["开业"],
    'says “OPEN" and "SALE”': ["OPEN", "SALE"],
    "says ”OPEN” and „SALE“ and « SOLDES » and ＂开＂": ["OPEN", "SALE", "SOLDES", "开"],
    "says ``OPEN'' and ''SALE'' and `NOW`": ["OPEN", "SALE", "NOW"],
    r'says \"OPEN\" and ""SALE"" and " NOW "': ["OPEN", "SALE", "NOW"],
    'says "OPEN\\n24 HOURS" and "A\nB"': ["OPEN", "24 HOURS", "A", "B"],
    r'a terminal shows "C:\new\table"': [r"C:\new\table"],
}
UNCLEAR = [
    'says "OPEN',
    "says OPEN”",
    "says 'OPEN",
    "says OPEN' in red",
    "says Fresh Eggs' in red",
    "says '80s Night",
    'says Route 66" in red',
    'says "OPEN and another says "SALE"',
    'says "OPEN and another says "SALE',
    'says "Route 66" and OPEN"',
    'says "OPEN on a 12" plate',
    "says 'OPEN by the dogs' bowl",
    'says "PIZZA 12" or 16"',
    "a 'Kids' Books' shelf",
    "says 'OPEN\" and \"SALE'",
    "says “OPEN and “SALE”",
    "写着“欢迎，旁边写着“再见",
    '写着"欢迎，旁边写着"再见',
    '写着欢迎"，旁边写着再见"',
    '写着"他说"你好"了"',
    "写着「出口』",
    "an 'L'-shaped sign that says 'EXIT'",
    "“赛博朋克”风格的招牌，写着“你好”",
    '"a sign, ""OPEN"" in red"',
    "梵高《星空》风格的海报，写着“你好”",
    "\"a sign that says 'OPEN'\"",
]


@pytest.mark.parametrize(("prompt", "spans"), EVIDENT.items())
def test_the_evident_target_is_given(prompt, spans):
    assert quoted_spans(prompt) == spans


@pytest.mark.parametrize("prompt", UNCLEAR)
def test_unclear_quotes_ask_for_text_and_are_never_a_prompt_without_it(prompt):
    with pytest.raises(InputError, match="give `text`"):
        target_of({"prompt": prompt}, required=False)
    assert target_of({"prompt": prompt, "text": "OPEN"}) == ("OPEN",)
    assert target_of({"prompt": prompt, "text": []}, required=False) == ()
    assert "says" not in prompt or "says" in without_quoted_spans(prompt, ["OPEN"])


PAIRS = st.sampled_from(['""', "“”", "''", "‘’", "「」"])
PLAIN = "OPEN", "Route 66", "45s", "Fresh Eggs", "Joe's", "Joe’s", "欢迎", "50% off!", "Café", "No."
HARD = "Farmers' Market", "Rock 'n' Roll", "Class of '99", 'a 12" pizza', 'Say "hi" now', "80s Hits"
SCENES = st.sampled_from(
    [
        "a door",
        'a 12" box',
        "a 6' wall",
        "the dogs' bowl",
        "a '90s café",
        "Joe's van",
        "l’été",
        "门",
    ]
)


def prompts(texts):
    """Pieces of a prompt, whose odd places are the marks, and its target."""

    def join(parts):
        pieces = []
        for scene, marks, text in parts:
            pieces += [f"{scene} that says ", marks[0], text, marks[1]]
            pieces[-4] = f" in red, and {pieces[-4]}"
        return pieces, [text for *_, text in parts]

    return st.lists(st.tuples(SCENES, PAIRS, st.sampled_from(texts)), min_size=1, max_size=3).map(
        join
    )


@given(prompts(PLAIN))
def test_what_is_quoted_comes_back_whatever_the_scene(case):
    pieces, target = case
    assert quoted_spans("".join(pieces)) == target


@given(prompts(PLAIN + HARD))
def test_marks_inside_a_target_never_give_another(case):
    pieces, target = case
    try:
        assert quoted_spans("".join(pieces)) == target
    except InputError as error:
        assert "give `text`" in str(error)


@given(prompts(PLAIN), st.integers(0, 5))
def test_a_lost_mark_is_noticed(case, which):
    pieces, _ = case
    del pieces[(2 * which + 1) % len(pieces)]
    with pytest.raises(InputError):
        quoted_spans("".join(pieces))


@given(
    st.lists(st.sampled_from([*"\"'“”,门", " ", " in ", "a ", "12", "dogs", "n", "says "])).map(
        "".join
    )
)
def test_the_short_cut_changes_no_target(prompt):
    def outcome():
        with suppress(InputError):
            return quoted_spans(prompt)

    with patch("common.text.quotes._PLAIN", re.compile("(?!)")):
        weighed = outcome()
    assert outcome() == weighed


@given(st.lists(SCENES))
def test_apostrophes_and_measures_alone_quote_nothing(scenes):
    assert quoted_spans(" near ".join(scenes)) == []


@given(st.text("ab é明'\"‘’“”「」《》9s", max_size=30))
def test_any_prompt_gives_its_own_spans_in_order_or_a_message(prompt):
    assert len(without_quoted_spans(prompt)) <= len(prompt)
    try:
        spans = quoted_spans(prompt)
    except InputError:
        return
    for span in spans:
        _, found, prompt = prompt.partition(span)
        assert found and span == span.strip()


@pytest.mark.parametrize(
    "cell",
    [
        "['OPEN', '24H']",
        "['OPEN' '24H']",
        ' [ "OPEN",\n"24H", ]',
        "('OPEN', \"24H\")",
        "OPEN\r\n24H",
        r"OPEN\n24H",
    ],
)
def test_a_cell_may_spell_a_list(cell):
    assert as_regions(cell) == ("OPEN", "24H")


@pytest.mark.parametrize("name", ["texts", "target_text", "words", "text 1"])
def test_a_misnamed_column_makes_no_prompt_without_text(name):
    with pytest.raises(InputError, match=f"if `{name}` holds it"):
        target_of({"prompt": "a door", name: "OPEN"}, required=False)
    assert target_of({"prompt": "a door", "context": "x", "text": ""}, required=False) == ()


def test_other_brackets_are_text_and_a_broken_list_is_refused():
    for text in ("[OPEN]", "[1]", "(555) 0100", '("OK")'):
        assert as_regions(text) == (text,)
    assert as_regions(r"""[007, "\ud840\udc3e", 'Joe\'s']""") == ("007", "𠀾", "Joe's")
    for text in ("['OPEN', '24H", "[“OPEN”, “24H”]", "['Joe's']"):
        with pytest.raises(InputError, match="not a valid one"):
            as_regions(text)
