"""On readings that are made up, so that no network runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.ocr.bands import Band, find_bands
from common.ocr.engine import Spelling, Symbol, TextBox
from common.ocr.matching import DROPPED, INSERTED, MATCHED, REPLACED, match
from common.text.characters import ned
from common.text.spelling import as_asked, characters_of


def line(text, x=0, y=0, down=False, em=20):
    symbols = [Symbol(c, 0.99, (place + 0.5) / len(text)) for place, c in enumerate(text)]
    spine = np.array([[x, y], [x, y + em * len(text)] if down else [x + em * len(text), y]])
    return TextBox(Band(spine, 1.2 * em), np.empty((1, 1, 3)), Spelling(symbols))


def stray(found):
    return ["".join(mark.text for mark in run) for run in found.stray]


@pytest.mark.parametrize(
    ("lines", "regions", "readings", "left_over"),
    [
        ([line("SALE"), line("ends Sunday", y=30)], ["SALE"], ["SALE"], ["ends", "Sunday"]),
        ([line("BIG SALE today")], ["sale"], ["sale"], ["BIG", "today"]),
        ([line("欢迎光临")], ["光临", "欢迎"], ["光临", "欢迎"], []),
        ([line("欢迎光临。")], ["欢迎光临"], ["欢迎光临"], ["。"]),
        (
            [line("A boy wearing"), line("A", y=90)],
            ["A", "A boy wearing"],
            ["A", "Aboywearing"],
            [],
        ),
        (
            [line("床前明", 60, down=True), line("月光", 30, down=True)],
            ["床前明月光"],
            ["床前明月光"],
            [],
        ),
        ([line("加油"), line("加油", y=30)], ["加油"] * 3, ["加油", "加油", ""], []),
        ([line("春夏秋"), line("东南", y=30)], ["春夏秋冬雪", "东南"], ["春夏秋", "东南"], []),
        ([line("甲乙丙")], ["春夏秋"], ["甲乙丙"], []),
        ([], ["好"], [""], []),
    ],
)
def test_hand_worked_cases(lines, regions, readings, left_over):
    found = match(lines, regions)
    assert found.readings == readings and stray(found) == left_over


def best_alignment(text, drawn):
    """Needleman–Wunsch."""
    row = [INSERTED * count for count in range(len(drawn) + 1)]
    for character in text:
        new = [row[0] + DROPPED]
        for place, other in enumerate(drawn):
            read = row[place] + (MATCHED if character == other else REPLACED)
            new.append(max(read, row[place + 1] + DROPPED, new[-1] + INSERTED))
        row = new
    return row[-1]


WORDS = st.text("甲乙丙丁", min_size=1, max_size=8)


@given(WORDS, WORDS)
def test_a_line_between_anchors_is_aligned_as_well_as_can_be(text, drawn):
    text, drawn = (f"子丑寅卯辰巳{middle}午未申酉戌亥" for middle in (text, drawn))
    (pairs,) = match([line(drawn)], [text]).regions
    gains = (
        INSERTED if not p.expected else DROPPED if not p.mark else p.agrees * MATCHED for p in pairs
    )
    assert sum(gains) == best_alignment(text, drawn)


@given(
    st.lists(st.tuples(WORDS, st.integers(0, 200), st.integers(0, 200), st.booleans()), max_size=6),
    st.lists(WORDS, min_size=1, max_size=4),
)
def test_every_character_and_every_symbol_is_accounted_for_once(placed, regions):
    found = match([line(*place) for place in placed], regions)
    assert ["".join(pair.expected or "" for pair in pairs) for pairs in found.regions] == regions
    marks = [pair.mark for pairs in found.regions for pair in pairs if pair.mark]
    marks += [mark for run in found.stray for mark in run]
    assert len(marks) == len(set(marks)) == sum(len(text) for text, *_ in placed)


@given(
    st.permutations(["春眠不觉晓", "处处闻啼鸟", "夜来风雨声", "花落"]), st.permutations(range(4))
)
def test_sound_lines_match_in_any_order(texts, order):
    lines = [line(text, y=30 * row) for row, text in enumerate(texts)]
    shuffled = [lines[number] for number in order]
    assert match(shuffled, sorted(texts)).readings == sorted(texts)
    assert match(shuffled, ["".join(texts)]).readings == ["".join(texts)]


def test_forms_of_one_character():
    assert as_asked("DON’T ９–5", "Don't 9-5") == "Don't 9-5"
    assert ned("DON’T ９–5", "Don't 9-5") == 1
    assert characters_of("cafe\u0301 \u200b❤\ufe0f") == [*"café❤"]


@given(st.integers(-85, 85))
def test_a_crop_is_the_picture_along_its_band(degrees):
    picture = np.random.default_rng(0).integers(256, size=(60, 70, 3), dtype=np.uint8)
    assert np.array_equal(
        Band.around([(5, 8), (45, 8), (45, 20), (5, 20)]).crop(picture), picture[8:20, 5:45]
    )
    column = Band.around([(5, 8), (15, 8), (15, 50), (5, 50)])
    assert np.array_equal(column.crop(picture), np.rot90(picture[8:50, 5:15]))

    way = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    places = np.indices((200, 200))[::-1].transpose(1, 2, 0) - 100
    core = (np.abs(places @ way) < 70) & (np.abs(places @ (way[::-1] * (-1, 1))) < 6)
    (band,) = find_bands(core.astype(np.float32))
    assert abs(band.direction(np.array(0)) @ way) > 0.999 and 25 < band.thickness < 36
