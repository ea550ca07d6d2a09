import io
import json
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from fake_endpoint import serving
from helpers import draw_text, run
from pyarrow import parquet
from scipy.io import savemat

from common.text.prompts import load_prompts

BOX = [[40, 20], [200, 20], [200, 80], [40, 80]]
SETTINGS = """data build synthtext=synth anyword=any lex=lex synthtext_count=2 anyword_count=4
lex_count=1 benchmarks=[test1k.json] captioner.model=m captioner.parallel=1""".split()


def item(name, text, **more):
    return {
        "img_name": name,
        "caption": "",
        "annotations": [{"text": text, "polygon": BOX}],
        **more,
    }


@pytest.fixture(autouse=True)
def _local_copies(_work_in_a_scratch_folder):
    """Small copies, in the published layouts."""
    for folder in ("synth/8", "any/laion_word/imgs", "lex/data"):
        Path(folder).mkdir(parents=True)
    cells = {name: np.empty((1, 2), object) for name in ("imnames", "wordBB", "txt")}
    quad = np.array(BOX, np.float32).T
    for n, (texts, boxes) in enumerate(
        [(["one"], quad), (["a\nbb", "c   "], np.dstack([quad] * 3))]
    ):
        draw_text({}, (1024, 256)).save(f"synth/8/{n}.jpg")
        for cell, value in zip(cells.values(), (f"8/{n}.jpg", boxes, np.array(texts)), strict=True):
            cell[0, n] = value
    savemat("synth/gt.mat", cells)

    items = [item(f"{n}.jpg", f"词{n}") for n in range(12)]
    for entry in items:
        draw_text({}).save(f"any/laion_word/imgs/{entry['img_name']}")
    items += [
        item("same-name.jpg", "x"),
        item("same-text.jpg", "T est"),
        item("w.jpg", "w", wm_score=0.9),
    ]
    Path("any/laion_word/data_v1.1.json").write_text(json.dumps({"data_list": items}))
    Path("test1k.json").write_text(json.dumps({"data_list": [item("same-name.jpg", "Test")]}))

    png = io.BytesIO()
    draw_text({(200, 400): "SALE"}, (1024, 1024), 120).save(png, "PNG")
    table = pyarrow.table({"image": [{"bytes": png.getvalue(), "path": None}]})
    parquet.write_table(table, "lex/data/train-0.parquet")


def caption(request):
    return '```json\n{"prompt": "a poster that says \\"SALE\\"."}\n```'


def test_the_set_is_built_resumably_and_stores_no_key(monkeypatch):
    monkeypatch.setenv("POCA_API_KEY", "secret-key")
    with serving(caption, [429, None, 400]) as (url, calls):
        settings = [*SETTINGS, f"captioner.url={url}"]
        assert "1 captions failed" in run("poca", *settings, "out=set", status=2).stderr
        assert not Path("set/prompts.jsonl").exists()
        run("poca", *settings, "out=set")
        assert len(calls) == 7 + 2
        run("poca", *settings, "out=again")
        run("poca", *settings, "out=other", "seed=1")
    built, again, other = (
        load_prompts(Path(out, "prompts.jsonl")) for out in ("set", "again", "other")
    )
    assert built == again and set(built) != set(other) and len(built) == 7
    by_text = {prompt.text: prompt for prompt in built}
    assert by_text["one",].polygons == (((20, 40), (100, 40), (100, 160), (20, 160)),)
    assert by_text["a", "bb", "c"].prompt.endswith("It also reads “a” and “bb” and “c”.")
    assert np.mean(by_text["SALE",].polygons, (0, 1)) == pytest.approx((168, 248), abs=8)
    assert not any(b"secret-key" in p.read_bytes() for p in Path("set").rglob("*") if p.is_file())


def test_benchmark_items_and_watermarks_are_kept_out():
    with serving(caption) as (url, calls):
        refused = run("poca", *SETTINGS, f"captioner.url={url}", "anyword_count=13", status=2)
    assert "anyword has 12 usable items" in refused.stderr and not calls
