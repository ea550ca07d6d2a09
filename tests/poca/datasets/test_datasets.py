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
from poca.datasets.sources import anyword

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
    for entry in items[12:]:
        draw_text({}).save(f"any/laion_word/imgs/{entry['img_name']}")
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
    with serving(caption, [429, None, None, *[400] * 5]) as (url, calls):
        settings = [*SETTINGS, f"captioner.url={url}"]
        assert "5 captions failed" in run("poca", *settings, "out=set", status=2).stderr
        assert not Path("set/prompts.jsonl").exists()
        run("poca", *settings, "out=set")
        assert len(calls) == 7 + 6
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


ANYWORD = [*SETTINGS, "synthtext_count=0", "lex_count=0", "out=set", "captioner.retries=0"]


def built(name="prompts.jsonl"):
    return {prompt.text[0]: prompt.prompt for prompt in load_prompts(Path("set", name))}


def test_an_item_that_always_fails_gives_way_and_the_set_then_stays():
    refused = []

    def answer(request):
        instruction = request["messages"][0]["content"][1]["text"]
        refused[:] = refused or [instruction]
        return 500 if instruction in refused else '<think>"a"</think>{"prompt": "a \\"sign"}'

    with serving(answer) as (url, calls):
        assert "1 items got no caption" in run("poca", *ANYWORD, f"captioner.url={url}").stderr
        run("poca", *ANYWORD, f"captioner.url={url}")
    assert len(calls) == 5 and len(built()) == 4 and "max_tokens" not in calls[0]
    assert not any(f'"{text}"' in refused[0] for text in built())


def test_other_sources_give_another_set_and_the_earlier_one_is_kept():
    words = iter(range(99))
    with serving(lambda _: json.dumps({"prompt": f"caption {next(words)}"})) as (url, _):
        settings = [*ANYWORD, f"captioner.url={url}", "lex_count=1"]
        run("poca", *settings)
        first = built()
        repainted, relabelled, *same = (text for text in first if text != "SALE")
        draw_text({}, ground="red").save(f"any/laion_word/imgs/{repainted[1:]}.jpg")
        labels = Path("any/laion_word/data_v1.1.json")
        labels.write_text(labels.read_text().replace(json.dumps(relabelled), '"new"'))
        png = io.BytesIO()
        draw_text({(40, 60): "OPEN"}).save(png, "PNG")
        parquet.write_table(
            pyarrow.table({"image": [png.getvalue(), b"?"]}), "lex/data/train-0.parquet"
        )
        run("poca", *settings)
    assert set(built()) == {repainted, "new", "OPEN", *same} and built("prompts.1.jsonl") == first
    assert [text for text in first if built().get(text) == first[text]] == same


def test_captions_stored_under_their_names_are_kept_if_their_labels_hold():
    Path("set").mkdir()
    Path("set/dataset.json").write_text('{"format": 1, "seed": 0, "captioner": "m"}')
    old = [
        [
            f"anyword/laion_word/{n}.jpg",
            {"prompt": "old", "text": [f"词{n or 'x'}"], "polygons": [BOX]},
        ]
        for n in range(12)
    ]
    Path("set/records.jsonl").write_text("".join(json.dumps(row) + "\n" for row in old))
    with serving(caption) as (url, calls):
        run("poca", *ANYWORD, f"captioner.url={url}", "anyword_count=12")
    assert len(calls) == 1 and [text for text, p in built().items() if p != "old"] == ["词0"]


@pytest.mark.parametrize(
    "files",
    [
        {"laion/data_v1.1.json": ("/gone/laion/imgs", "abc")},
        {"laion/laion_p1/data_v1.1.json": ("/gone", "a"), "laion/data_v1.1.json": ("/gone", "ab")},
        {
            "1/data.json": ("/gone/laion_p1/imgs/", "a"),
            "2/data.json": ("../laion/laion_p2/imgs", "b"),
        },
    ],
)
def test_anywords_pictures_are_found_in_its_parts(files):
    pictures = [Path("copy/laion/laion_p1/imgs/a.jpg"), Path("copy/laion/laion_p2/imgs/b.jpg")]
    for path in [*pictures, *(Path("copy", name) for name in files)]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for name, (root, stems) in files.items():
        items = [item(f"{stem}.jpg", stem) for stem in stems]
        Path("copy", name).write_text(json.dumps({"data_root": root, "data_list": items}))
    assert sorted(sample.picture.resolve() for sample in anyword(Path("copy"))) == [
        path.resolve() for path in pictures
    ]
