import json
from pathlib import Path

import numpy as np
import pytest
from fake_endpoint import serving
from helpers import TINY, draw_text, run, write_prompts
from PIL import ImageDraw

from poca.benchmarks import scores
from poca.benchmarks.files import load_benchmark
from poca.benchmarks.summary import estimate


@pytest.mark.parametrize(
    ("transcript", "target", "expected"),
    [
        ("每日<#>鲜", "每日新鲜", (5 / 6, 1 / 6, 0.75)),
        ("鲜新日每", "每日新鲜", (1, 1, 1)),
        ("每日新鲜烘焙", "每日新鲜", (1, 1, 2 / 3)),
        ("始于", "始于1998", (1, 1, 1)),
        ("本地，烘焙", "本地，烘焙", (1, 1, 0.8)),
        ("helo world", "Hello World", (1, 1, 0.9)),
        ("<###> world", "Hello World", (0.7, 0, 0.5)),
        ("", "好", (0, 0, 0)),
    ],
)
def test_textpeckers_scores(transcript, target, expected):
    found = scores.quality(transcript), scores.quality(transcript, 5)
    assert (*found, scores.semantic(transcript, target)) == pytest.approx(expected)


def test_the_other_scores_by_hand():
    assert scores.longtext_counts("CAFÉ open, open open!", "Café: open open now", False) == (3, 4)
    assert scores.longtext_counts("好 a，天天", "天好A", True) == (2, 3)
    assert scores.anytext_ned("ab甲", "ac乙") == pytest.approx(1 / 3, abs=1e-5)
    assert scores.anytext_ned("ab甲", "ac乙", set("abc")) == pytest.approx(2 / 3, abs=1e-5)


def test_intervals_resample_prompts_and_not_pictures():
    values = np.random.default_rng(0).random(400)
    once, repeated = (estimate([(str(n), v, 1) for n, v in enumerate(values)] * k) for k in (1, 4))
    assert once == pytest.approx(repeated)
    assert once["high"] - once["low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert estimate([("a", 1, 1), ("b", 0, 9)])["value"] == 0.1


@pytest.mark.parametrize("name", ["text_prompts.jsonl", "text_prompts_zh.jsonl"])
def test_longtext_bench_loads(name, shared_data):
    benchmark = load_benchmark(shared_data / "longtext" / name)
    assert (benchmark.kind, benchmark.chinese) == ("LongText-Bench", "zh" in name)
    assert len(benchmark.cases) == 160 and all(case.target for case in benchmark.cases)


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(out):
    metrics = json.loads(Path(out, "summary.json").read_text("utf-8"))["metrics"]
    rows = list(map(json.loads, Path(out, "results.jsonl").read_text("utf-8").splitlines()))
    return {name: metric["value"] for name, metric in metrics.items()}, metrics, rows


@pytest.fixture
def longtext(_work_in_a_scratch_folder):
    rows = [("写着“欢迎光临”", ["欢迎光临"]), ("写着《天天》", ["天天"])]
    write_rows(
        "long.jsonl", [{"prompt_id": n, "prompt": p, "text": t} for n, (p, t) in enumerate(rows)]
    )
    Path("pictures").mkdir()
    damaged = draw_text({(40, 60): "欢迎光临"})
    ImageDraw.Draw(damaged).rectangle((129, 94, 137, 103), "white")  # through the left leg of 光
    damaged.save("pictures/0000_1.png")
    draw_text({(40, 60): "天"}).save("pictures/1_1.png")


def test_our_own_judge_scores_a_folder(longtext):
    run("poca", "eval", "pictures", "long.jsonl", "out=out")
    values, metrics, rows = read("out")
    assert rows[0]["marked_transcript"] == "欢迎<#>临"
    assert values == pytest.approx({"avg": 5 / 6, "qua": (5 / 6 + 1) / 2, "sem": (0.75 + 0.5) / 2})
    assert all("idspect.Inspector" in metric["judge"] for metric in metrics.values())

    draw_text({(40, 60): "天天"}).save("pictures/1_1.png")  # a new picture is judged anew
    run("poca", "eval", "pictures", "long.jsonl", "out=out")
    assert read("out")[0]["avg"] == 1
    Path("pictures/1_1.png").unlink()
    assert "such as 1_1.png" in run("poca", "eval", "pictures", "long.jsonl", status=2).stderr


def test_a_failed_call_is_reported_left_out_and_tried_again(longtext):
    write_rows("gen.jsonl", [{"prompt_id": n, "prompt": "a", "target": "天天"} for n in range(2)])
    with serving(lambda _: '```json\n{"recognized_text": "天<#>"}\n```', ["long"]) as (url, calls):
        command = ["poca", "eval", "pictures", "gen.jsonl", "out=out", f"pecker.url={url}"]
        command += ["pecker.model=TextPecker", "pecker.parallel=1"]
        assert "0000_1.png: the answer was cut off" in run(*command, status=2).stderr
        values, metrics, rows = read("out")
        assert values == {"qua": 0.75, "sem": 0.5} and "sem" not in rows[0]
        assert (metrics["sem"]["pictures"], metrics["sem"]["failed"]) == (1, 1)
        run(*command)
    assert len(calls) == 3 and read("out")[1]["sem"]["pictures"] == 2
    assert "TextPecker at" in metrics["sem"]["judge"] and calls[0]["repetition_penalty"] == 1.2
    assert "天" not in str(calls)  # the judge never sees the target


def write_anytext(lines):
    annotations = [
        {"text": text, "polygon": [[20, y], [300, y], [300, y + 60], [20, y + 60]], "valid": True}
        for y, text in lines.items()
    ]
    skipped = [{"text": "x", "polygon": []}, annotations[0] | {"valid": False}]
    items = [{"img_name": "007.jpg", "caption": "a sign", "annotations": annotations + skipped}]
    Path("test1k.json").write_text(
        json.dumps({"data_list": [*items, {"img_name": "b", "caption": ""}]})
    )


def test_anytext_reads_each_polygon_at_any_picture_size():
    write_anytext({100: "Open", 300: "Sale"})
    Path("pictures").mkdir()
    picture = draw_text({(30, 100): "Open", (30, 300): "SALE"}, (512, 512))
    picture.save("pictures/007_0.jpg")
    picture.resize((1024, 768)).save("pictures/007_1.jpg")
    light = "measures.clip._target_=helpers.brightness"
    run("poca", "eval", "pictures", "test1k.json", "out=out", "measures.hps=null", light)
    expected = {"sen_acc": 0.5, "ned": (1 + 0.25) / 2, "clip": 0.995}
    assert read("out")[0] == pytest.approx(expected, abs=0.005)


def test_a_run_draws_its_pictures_once():
    write_prompts()
    write_anytext({100: "OPEN"})
    run("poca", "train", *TINY, "steps=1", "out=run", "generator.variety=0", "generator.hint=16")
    command = "poca eval run test1k.json samples=2 measures.hps=null measures.clip=null".split()
    run(*command)
    out = Path("run/eval/AnyText-benchmark-en")
    assert read(out)[0]["ned"] > 0.7
    written = (out / "pictures/007_0.jpg").stat().st_mtime_ns
    run(*command, "samples=3")
    assert (out / "pictures/007_0.jpg").stat().st_mtime_ns == written and len(read(out)[2]) == 3
    assert "other adapter" in run(*command, "adapter=false", status=2).stderr
