import json
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, draw_text, run, write_prompts
from PIL import Image

from poca.benchmarks.files import load_benchmark
from poca.benchmarks.origin import drawing_for

ROWS = """prompt,width,height,style
"a red metal sign that says ""OPEN""\",192,96,neon
a white paper sign 'Gate 7',,,
a blue metal sign,,,
"""
OUT = Path("run/eval/mine")
LIGHT = ["samples=1", "measures.idspect=null", "measures.light._target_=helpers.brightness"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("trained"))
        write_prompts()
        weights = shutil.copytree(str(files("poca.generators.signs") / "weights"), "base")
        run("poca", "train", *TINY, "steps=1", "lr=0.02", "out=run", f"generator.path={weights}")
    return folder


@pytest.fixture
def _copied(trained, _work_in_a_scratch_folder):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    Path("mine.csv").write_text(ROWS)


def metrics(out):
    return json.loads(Path(out, "summary.json").read_text())["metrics"]


def brightness(folder):
    return [np.mean(Image.open(path)) / 255 for path in sorted(folder.iterdir())]


@pytest.mark.usefixtures("_copied")
def test_the_base_model_stands_beside_the_adapter():
    printed = run("poca", "eval", "run", "mine.csv", *LIGHT).stdout
    run("poca", "eval", "run", "mine.csv", *LIGHT, "adapter=false", "out=plain")
    ours, base = brightness(OUT / "pictures"), brightness(OUT / "base")
    assert base == brightness(Path("plain/pictures")) != ours
    assert Image.open(OUT / "base/1_1.png").size == (192, 96)

    found = metrics(OUT)
    light, change = found["light"], found["light"]["change"]
    assert (light["value"], light["base"]["value"]) == pytest.approx((np.mean(ours), np.mean(base)))
    assert change["low"] < change["value"] < change["high"]
    assert change["value"] == pytest.approx(np.mean(ours) - np.mean(base), abs=1e-6)
    assert found["light_no_text"]["value"] == pytest.approx(ours[2])
    assert (found["ned"]["prompts"], light["prompts"]) == (2, 3)
    assert f"{change['value']:+.4f}" in printed and "base" not in metrics("plain")["light"]


@pytest.mark.usefixtures("_copied")
def test_pictures_belong_to_what_drew_them():
    command = ["poca", "eval", "run", "mine.csv", *LIGHT, "limit=1", "base=false"]
    run(*command)
    run(*command, "set=[micro_batch=1]")
    for setting, message in [
        ("set=[lora.alpha=9]", "lora.alpha was 2.0, is now 9.0"),
        ("set=[evaluation.steps=2]", "steps was 3"),
        ("set=[lr=1]", "lr changes no picture"),
    ]:
        assert message in run(*command, setting, status=2).stderr
    Path("mine.csv").write_text(ROWS.replace("red", "green"))
    assert "other benchmark" in run(*command, status=2).stderr
    Path("mine.csv").write_text(ROWS)
    name = "diffusion_pytorch_model.safetensors"
    shutil.copy(f"base/one_face/{name}", f"base/{name}")
    assert "other weights" in run(*command, status=2).stderr


@pytest.mark.usefixtures("_copied")
def test_a_strangers_measure_is_not_run():
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("clip: null", "clip: {_target_: os.getenv}"))
    assert "names os.getenv" in run("poca", "eval", "run", "mine.csv", status=2).stderr


def test_a_folder_is_scored_and_answers_belong_to_their_judge(monkeypatch):
    Path("mine.txt").write_text('a sign "OPEN"\n写着“欢迎光临”\n', "utf-8")
    Path("pictures").mkdir()
    for name, text in [("0001", "open"), ("0002", "欢迎")]:
        draw_text({(40, 60): text}).save(f"pictures/{name}.png")
    monkeypatch.syspath_prepend(Path.cwd())
    Path("marks.py").write_text("def mark(images, prompts, file): return [int(open(file).read())]")
    command = "poca eval pictures mine.txt measures.clip=null measures.aesthetic=null".split()
    for mark in (1, 2):
        Path("weights").write_text(str(mark))
        run(*command, "measures.own._target_=marks.mark", "measures.own.file=weights")
        values = {name: m["value"] for name, m in metrics("pictures/eval/mine").items()}
        assert 0.5 < values.pop("idspect") < 0.9
        assert values == {"sen_acc": 0.5, "ned": 0.75, "own": mark}


def test_pictures_of_any_size_share_a_batch_and_a_damaged_one_fails_alone():
    Path("mine.txt").write_text('"A"\n' * 4)
    Path("pictures").mkdir()
    for number, width in enumerate([64, 96, 64], 1):
        Image.new("L", (width, 64), 51 * number).save(f"pictures/{number}.png")
    Path("pictures/4.png").write_text("no picture")
    measures = "measures.clip=null", "measures.aesthetic=null", *LIGHT[1:]
    run("poca", "eval", "pictures", "mine.txt", *measures, status=2)
    rows = map(json.loads, Path("pictures/eval/mine/results.jsonl").read_text().splitlines())
    assert [row["light"] for row in rows] == pytest.approx([0.2, 0.4, 0.6, None])


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ({"data_list": [{"index": 0, "prompt": "a 'B'"}]}, "prompts"),
        ([{"prompt_id": 0, "prompt": "a", "text": "B", "width": 8, "height": 8}], "prompts"),
        ([{"prompt_id": 0, "prompt": "a 'B'"}], "prompts"),
        ([{"prompt_id": 0, "prompt": "a", "target": "B", "length": 1}], "GenTextEval"),
    ],
)
def test_only_a_benchmarks_own_columns_make_a_file_that_benchmark(content, kind):
    Path("p.json").write_text(json.dumps(content))
    assert load_benchmark(Path("p.json")).kind == kind


def test_qwen_image_is_drawn_as_textpecker_draws_it():
    Path("run").mkdir()
    stored = "extends: qwen-idspect\nshapes: [512x256]\ngenerator: {negative_prompt: ''}"
    Path("run/config.yaml").write_text(stored)

    def drawn(kind, *overrides):
        drawing = drawing_for(Path("run"), kind, overrides)
        generator, config = drawing.generator, drawing.config
        return (
            generator.picture_size,
            config.evaluation.steps,
            generator.negative_prompt,
            config.shapes,
        )

    assert drawn("GenTextEval") == ((1328, 1328), 50, " ", None)
    assert drawn("LongText-Bench", "generator.size=64")[:2] == ((64, 64), 50)
    assert drawn("prompts")[2:] == ("", ["512x256"])
