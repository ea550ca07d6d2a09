import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import run
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import label

from common.text.characters import gb2312
from common.text.fonts import default_face
from idspect import decompose
from idspect.lexicon.ids import FAULT, parse
from idspect.lexicon.table import load_lexicon
from idspect.synth.damage import STROKE_DAMAGE
from idspect.synth.scribe import Scribe
from idspect.synth.strokes import StrokeData

CROSS = [[(0, 0.5), (1, 0.5)], [(0.5, 0), (0.5, 1)]]
BOX = [[(0, 0), (0, 1)], [(0, 0), (1, 0), (1, 1)], [(0, 1), (1, 1)]]


def placed(strokes, x0, y0, x1, y1):
    return [[(x0 + x * (x1 - x0), y0 + y * (y1 - y0)) for x, y in line] for line in strokes]


@pytest.fixture
def strokes():
    """A few characters of straight lines, in the layout of hanzi-writer-data's archive."""
    frame = placed(BOX, 0.1, 0.1, 0.9, 0.9)
    medians = {
        "口": BOX,
        "囗": BOX,
        "十": CROSS,
        "叶": placed(BOX, 0.1, 0.3, 0.35, 0.7) + placed(CROSS, 0.45, 0.1, 0.9, 0.9),
        "回": frame[:2] + placed(BOX, 0.35, 0.35, 0.65, 0.65) + frame[2:],
    }
    with tarfile.open("hanzi-writer-data-0.tgz", "w:gz") as archive:
        for character, lines in medians.items():
            lines = [[(1024 * x, 900 - 1024 * y) for x, y in line] for line in lines]
            paths = [" L ".join(f"{x} {y}" for x, y in line) for line in lines]
            content = json.dumps({"strokes": paths, "medians": lines}).encode()
            entry = tarfile.TarInfo(f"package/{character}.json")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return StrokeData(Path(), load_lexicon())


def test_strokes_are_dealt_to_their_components(strokes):
    assert [part.strokes for part in strokes.anatomy("叶").parts] == [(0, 1, 2), (3, 4)]
    assert [part.strokes for part in strokes.anatomy("回").parts] == [(0, 1, 5), (2, 3, 4)]


@pytest.mark.parametrize("pen", [None, 4])
def test_the_label_names_the_component_that_lost_a_stroke(strokes, pen):
    scribe, sides = Scribe(default_face(), strokes, pen), set()
    sketch = scribe.sketch("叶")
    for seed in range(20):
        glyph = scribe.harm(sketch, ["missing"], [], np.random.default_rng(seed))
        lost = np.argwhere(sketch.glyph().ink.astype(int) - glyph.ink > 100)
        is_left = lost[:, 1].mean() < 24
        sides.add(is_left)
        left, right = ([FAULT], decompose("十")) if is_left else (decompose("口"), [FAULT])
        assert glyph.fault.tokens == ["⿰", *left, *right]
    assert sides == {True, False}


def test_swapped_halves_change_sides(strokes):
    scribe = Scribe(default_face(), strokes, pen=4)
    glyph = scribe.harm(scribe.sketch("叶"), ["swapped"], [], np.random.default_rng(0))
    assert glyph.fault.tokens == ["⿰", *decompose("十口")]
    blobs, count = label(glyph.ink > 127)
    left, right = sorted((np.argwhere(blobs == n) for n in (1, 2)), key=lambda p: p[:, 1].min())
    assert count == 2 and np.ptp(left[:, 0]) > np.ptp(right[:, 0])  # 十 is the taller


def test_a_fonts_stroke_comes_off_whole_and_leaves_the_crossing():
    sketch = Scribe(default_face(), StrokeData(None, load_lexicon())).sketch("十")
    for seed in range(4):
        for piece in sketch.split_off_stroke(np.random.default_rng(seed)):
            thickness, length = sorted(np.ptp(np.argwhere(piece > 127), axis=0))
            assert thickness < 12 and length > 60 and label(piece > 127)[1] == 1


@settings(max_examples=60)
@given(st.sampled_from(gb2312()), st.sampled_from(list(STROKE_DAMAGE)), st.integers(0, 99))
def test_damage_shows_and_is_never_labelled_intact(character, kind, seed):
    scribe = Scribe(default_face(), StrokeData(None, load_lexicon()))
    sketch = scribe.sketch(character)
    if glyph := scribe.harm(sketch, [kind], [], np.random.default_rng(seed)):
        change = glyph.ink.astype(int) - sketch.glyph().ink
        assert np.abs(change).max() > 60 and glyph.fault.tokens is None
        assert kind not in ("missing", "broken") or change.max() <= 0
        assert kind != "extra" or change.min() >= 0


def test_every_label_is_one_tree(strokes):
    scribe, rng = Scribe(default_face(), strokes), np.random.default_rng(0)
    faults = [scribe.write(character, 1, ["叶"], rng).fault for character in "叶回" * 30]
    assert len({fault.kind for fault in faults if fault}) > 4
    for fault in filter(None, faults):
        assert parse(fault.tokens).tokens() not in (decompose("叶"), decompose("回"))


def test_the_shipped_reader_sees_one_stroke():
    results = json.loads(run("idspect", "eval", "--damage", "--lines", "16", "--json").stdout)
    assert results["missing"]["intact_wins"] > 0.9 and results["missing"]["located"] > 0.8
    assert np.mean([kind["false_alarms"] for kind in results.values()]) < 0.04


def test_the_reward_falls_as_damage_grows():
    printed = run("idspect", "eval", "--growing-damage", "--lines", "6", "--json").stdout
    intact, *_, worst = json.loads(printed).values()
    assert intact["graded"] > 0.9 and 0.55 < worst["graded"] < 0.75 and worst["f1"] < intact["f1"]
