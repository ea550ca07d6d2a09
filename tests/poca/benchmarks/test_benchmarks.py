import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from fake_endpoint import serving
from helpers import TINY, draw_text, run, write_prompts
from PIL import Image, ImageDraw
from scipy.stats import ttest_1samp

from poca.benchmarks import scores
from poca.benchmarks.files import load_benchmark
from poca.benchmarks.summary import estimate, estimate_change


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


def test_a_change_is_paired_and_few_prompts_get_an_interval_that_covers():
    rng = np.random.default_rng(0)
    base = [(str(n), value, 1) for n, value in enumerate(rng.random(20))]
    change = estimate_change([(name, value + 0.01, 1) for name, value, _ in base[::-1]], base)
    assert [change[key] for key in ("low", "value", "high")] == pytest.approx([0.01] * 3)
    assert np.isnan(estimate(base[:1])["low"])
    values = np.array([value for _, value, _ in base[:8]])
    low, high = ttest_1samp(values, 0).confidence_interval()
    assert estimate(base[:8])["high"] - estimate(base[:8])["low"] == pytest.approx(high - low, 0.12)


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


def test_our_own_judge_gives_no_quality_for_english(longtext):
    write_rows("gen.jsonl", [{"prompt_id": 1, "prompt": "a", "target": "open"}])
    draw_text({(40, 60): "OPEN"}).save("pictures/1_1.png")
    run("poca", "eval", "pictures", "gen.jsonl", "out=out")
    assert read("out")[0] == {"qua": None, "sem": 1}


@pytest.mark.parametrize("fault", [400, '{"recognized_text": "天天天天天'])
def test_a_failed_judgement_counts_as_zero_is_shown_and_is_tried_again(longtext, fault):
    write_rows("gen.jsonl", [{"prompt_id": n, "prompt": "a", "target": "天天"} for n in range(2)])
    answers = iter([fault, *['```json\n{"recognized_text": "天<#>"}\n```'] * 2])
    with serving(lambda _: next(answers)) as (url, calls):
        command = ["poca", "eval", "pictures", "gen.jsonl", "out=out", f"pecker.url={url}"]
        command += ["pecker.model=TextPecker", "pecker.parallel=1"]
        assert "1 judgements failed" in run(*command, status=2).stderr
        values, metrics, rows = read("out")
        assert values == {"qua": 0.75 / 2, "sem": 0.5 / 2} and rows[0]["errors"]
        assert (metrics["sem"]["pictures"], metrics["sem"]["failed"]) == (2, 1)
        run(*command)
    assert len(calls) == 3 and read("out")[0] == {"qua": 0.75, "sem": 0.5}
    assert "TextPecker at" in metrics["sem"]["judge"]
    assert (calls[0]["repetition_penalty"], calls[0]["max_tokens"]) == (1.2, 2048)
    assert "天" not in str(calls)  # the judge never sees the target
    sent = calls[0]["messages"][0]["content"][0]["image_url"]["url"].partition(",")[2]
    original = Image.open("pictures/0000_1.png")
    assert Image.open(io.BytesIO(base64.b64decode(sent))).tobytes() == original.tobytes()


def test_a_cut_off_transcript_and_broken_json_are_scored_as_the_scripts_score_them(longtext):
    def answer(request):
        return "欢迎天" if request["model"] == "vl" else '{"recognized_text": "天<#>", "more'

    with serving(answer, ["long"] * 4) as (url, calls):
        endpoints = [f"{name}.url={url}" for name in ("transcriber", "pecker")]
        models = "transcriber.model=vl", "pecker.model=p"
        run("poca", "eval", "pictures", "long.jsonl", "out=out", *endpoints, *models)
    assert read("out")[0] == {"avg": 3 / 6, "qua": 1, "sem": 0.5 / 2}
    assert calls[0]["max_tokens"] == 1024


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("samples=2", "samples is for a run"),
        ("dictionary=a.txt", "is for AnyText-benchmark, not LongText-Bench"),
        ("pecker_instruction=a.txt", "needs pecker.url"),
        ("measures.hsp=null", "nothing to drop"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(longtext, setting, message):
    assert message in run("poca", "eval", "pictures", "long.jsonl", setting, status=2).stderr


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
    cv2.imwrite("theirs.jpg", np.zeros((8, 8, 3), np.uint8))  # as the benchmark's script saves
    assert (
        Image.open(out / "pictures/007_0.jpg").quantization == Image.open("theirs.jpg").quantization
    )
    written = (out / "pictures/007_0.jpg").stat().st_mtime_ns
    run(*command, "samples=3")
    assert (out / "pictures/007_0.jpg").stat().st_mtime_ns == written and len(read(out)[2]) == 3
    assert "other adapter" in run(*command, "adapter=false", status=2).stderr
