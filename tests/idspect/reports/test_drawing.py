import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from helpers import draw_text, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from idspect import decompose
from idspect.lexicon.table import load_lexicon
from idspect.lexicon.trees import differing_components
from idspect.reports import drawing


@pytest.mark.parametrize(
    ("expected", "read", "components"),
    [
        ("清", decompose("清"), []),
        ("清", decompose("晴"), ["氵"]),
        ("蝴", ["⿰", *decompose("虫"), "⿰", *decompose("古"), "？"], ["月"]),
        ("鲜", ["⿰", *decompose("羊鱼")], ["鲜"]),
        ("明", ["⿰", *decompose("日")], ["月"]),
    ],
)
def test_the_differing_component_is_named(expected, read, components):
    assert differing_components(expected, read, load_lexicon()) == components


@given(st.lists(st.sampled_from("⿰⿱⿲⿾口一？"), max_size=100))
def test_any_reading_can_be_compared(tokens):
    assert differing_components("赢", tokens, load_lexicon())


def count(path, colour):
    return (np.array(Image.open(path)) == ImageColor.getrgb(colour)).all(2).sum()


def test_inspect_draws_trees_only_for_faults():
    draw_text({(40, 60): "晴天"}).save("sign.png")
    run("idspect", "inspect", "sign.png", "--text", "晴天", "-o", "right.png")
    run("idspect", "inspect", "sign.png", "--text", "清天", "-o", "wrong.png")
    assert count("right.png", drawing.GOOD) > 1.5 * count("wrong.png", drawing.GOOD) > 0
    assert count("right.png", drawing.PALE_BAD) == 0 < count("wrong.png", drawing.PALE_BAD)
    assert "is an input" in run("idspect", "inspect", "sign.png", "-o", "sign.png", status=2).stderr


def test_the_html_report_is_whole_ranked_and_inert():
    draw_text({(40, 60): "晴天"}).save("a.png")
    rows = "image,text\na.png,晴天\na.png,<script>清</script>\ngone.png,好\n"
    Path("list.csv").write_text(rows, "utf-8")
    run("idspect", "score", "list.csv", "-o", "report.html", status=2)
    page = Path("report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;清" in page and "gone.png" in page
    first, second = map(float, re.findall(r"<b>([\d.]+)</b>", page))
    assert first < 0.5 < second
    assert re.findall(r'(?:src=|href=|url\()"?(\w+)', page) == ["data"] * 3
    font = TTFont(io.BytesIO(base64.b64decode(re.search(r"otf;base64,([^)]+)", page)[1])))
    assert set(map(ord, "晴天清")) <= font.getBestCmap().keys()
