"""Rows of our own, in the layouts of published benchmarks."""

import json
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from common.errors import InputError
from common.text.prompts import load_prompts

SIGN, CUP, CAT = "a sign 'OPEN', '24H'", "a cup 'TEA'", 'a "cosy cat'
TWO = [(SIGN, ("OPEN", "24H")), (CUP, ("TEA",))]


def loaded(path):
    return [(p.prompt, p.text) for p in load_prompts(Path(path), needs_text=False)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"data_list": [{"index": 0, "prompt": SIGN}, {"index": 1, "prompt": CUP}]}, TWO),
        ({"0": SIGN, "1": CUP}, TWO),
        ({"name": "mine", "prompts": [SIGN, CUP]}, TWO),
        ({"prompt": {"0": SIGN, "1": CUP}, "text": {"0": None, "1": "TEA"}}, TWO),
        ([{"prompt": SIGN, "text": float("nan")}, {"prompt": CUP}], TWO),
        (
            [{"caption": "a cup", "text": ["T"], "combined_caption": CUP, "enhanced_caption": "…"}],
            [(CUP, ("T",))],
        ),
        ([{"annotation": CAT, "raw_text": "cosy", "id": "0000"}], [(CAT, ("cosy",))]),
        (
            [
                {"type": "text", "short_description": CUP, "long_description": "…"},
                {"type": "style", "short_description": CAT, "long_description": "…"},
            ],
            [TWO[1], (CAT, ())],
        ),
    ],
    ids="CVTG CVTG-combined named pandas NaN LeX TextAtlas TIIF".split(),
)
def test_json_layouts(content, expected, indent):
    Path("p.json").write_text(json.dumps(content, indent=indent))
    assert loaded("p.json") == expected


def test_oneig_benchs_two_tables():
    Path("text.csv").write_text(",id,prompt_en,text_content\n0,000,a door,\"['OPEN', '24H']\"\n")
    assert loaded("text.csv") == [("a door", ("OPEN", "24H"))]
    rows = "category,id,prompt_cn\nPortrait,000,“温暖”的人\nText_Rendering,000,海报，《星空》\n"
    Path("all.csv").write_text(rows, "utf-8")
    assert loaded("all.csv") == [("“温暖”的人", ()), ("海报，《星空》", ("星空",))]


def test_parquet_is_read_without_its_pictures():
    pictures = [{"bytes": b"\x89PNG", "path": None}] * 2
    columns = {"image": pictures, "Prompt": [SIGN, "a price"], "text": [None, 99], "width": [8, 8]}
    parquet.write_table(pyarrow.table(columns | {"height": [16.0, 16.0]}), "p.parquet")
    first, second = load_prompts(Path("p.parquet"))
    assert (first.text, second.text, first.size) == (TWO[0][1], ("99",), (8, 16))
    assert not first.metadata

    Path("p.parquet").write_bytes(Path("p.parquet").read_bytes()[:-9])
    for name, message in [("p.parquet", "not a whole Parquet"), ("p.xlsx", "sheet as CSV")]:
        with pytest.raises(InputError, match=message):
            loaded(name)
