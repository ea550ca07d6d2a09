import csv
import json
from pathlib import Path

import pytest
from helpers import draw_text, run
from PIL import ImageDraw

from idspect import Inspector
from idspect.commands import score as command
from idspect.verifier.model import SHIPPED_WEIGHTS


@pytest.fixture(autouse=True)
def _signs(_work_in_a_scratch_folder):
    Path("signs").mkdir()
    draw_text({(40, 60): "欢迎光临"}).save("signs/1.png")
    draw_text({(40, 60): "欢迎先", (40, 130): "=OPEN"}).save("signs/2.png")


def rows(*arguments, status=0):
    output = run("idspect", "score", *arguments, status=status).stdout
    return list(map(json.loads, output.splitlines()))


def test_the_gate_sets_the_exit_status_and_still_writes_all():
    given = "signs", "--text", "欢迎光临"
    good, bad = rows(*given, "--require-pass", status=1)
    assert good["passed"] and not good["faults"] and not bad["passed"]
    assert [fault["expected"] for fault in bad["faults"]] == ["光", "临"]
    rows(*given, "--fail-under", bad["reward"] - 0.01)
    stopped = run("idspect", "score", *given, "--fail-under", 0.9, "-o", "s.csv", status=1)
    assert "2.png" in stopped.stderr and "1.png" not in stopped.stderr
    _, row = csv.DictReader(Path("s.csv").read_text("utf-8-sig").splitlines())
    assert (row["passed"], row["wrong"], row["missing"]) == ("False", "光", "临")
    assert row["stray"] == "'=OPEN"
    assert "0 to 1" in run("idspect", "score", *given, "--fail-under", 90, status=2).stderr


def test_without_a_target_the_glyphs_form_is_judged():
    assert [row["passed"] for row in rows("signs", "--require-pass")] == [True, True]
    broken = draw_text({(40, 60): "欢迎光临"})
    ImageDraw.Draw(broken).rectangle((175, 89, 200, 112), "white")
    broken.save("signs/3.png")
    Path("list.csv").write_text("image\nsigns/3.png\n")
    (row,) = rows("list.csv", "--require-pass", status=1)
    assert row["reward"] is None and [x["box"][0] > 150 for x in row["faults"]] == [True]
    run("idspect", "score", "signs", "-o", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert page.index("3.png") < page.index("1.png") and page.count("not passed") == 1


def test_an_interrupted_command_goes_on_unless_the_picture_changed(monkeypatch):
    monkeypatch.setattr(command, "PICTURES_PER_BATCH", 1)
    seen, inspect_all = [], Inspector.inspect_all

    def watched(self, images, texts):
        seen.extend(texts)
        if len(seen) in (2, 4):
            raise InterruptedError
        return inspect_all(self, images, texts)

    monkeypatch.setattr(Inspector, "inspect_all", watched)
    arguments = "idspect", "score", "signs", "--text", "欢迎光临", "-o", "s.jsonl"
    run(*arguments, status=2)
    draw_text({(40, 60): "再见"}).save("signs/1.png")
    run(*arguments, status=2)
    assert len(Path("s.jsonl.partial").read_text("utf-8").splitlines()) == 1
    run(*arguments)
    first, _ = map(json.loads, Path("s.jsonl").read_text("utf-8").splitlines())
    assert len(seen) == 5 and not first["passed"] and len(list(Path().iterdir())) == 2


def test_an_interrupted_page_goes_on_to_the_same_page(monkeypatch):
    arguments = "idspect", "score", "signs", "--text", "欢迎光顾", "-o"
    run(*arguments, "unbroken.html")
    with monkeypatch.context() as patch:
        patch.setattr(command, "write_html", lambda *_: Path("absent").read_text())
        run(*arguments, "resumed.html", status=2)
    monkeypatch.setattr(Inspector, "inspect_all", lambda _, images, __: images and 1 / 0)
    run(*arguments, "resumed.html")
    pages = (Path(f"{name}.html").read_text("utf-8") for name in ("unbroken", "resumed"))
    assert len({page.partition("</style>")[2] for page in pages}) == 1


def test_a_script_that_cannot_be_read_gets_no_verdict():
    draw_text({(40, 60): "안녕하세요"}).save("signs/3.png")
    Path("list.csv").write_text("image,text\nsigns/3.png,안녕하세요\nsigns/1.png,欢迎光临", "utf-8")
    korean, chinese = rows("list.csv", status=2)
    assert "not 안 (U+C548)" in korean["error"] and korean["reward"] is None and chinese["passed"]
    assert "not П" in run("idspect", "inspect", "signs/3.png", "--text", "Привет", status=2).stderr
    said = run("idspect", "inspect", "signs/1.png", "--text", "欢迎光临 Việt").stderr
    assert "not ệ (U+1EC7). These count as missing" in said


@pytest.mark.parametrize("option", ["--lines=5", "--verifier=idspect"])
def test_eval_refuses_what_it_would_ignore(option):
    Path("idspect").symlink_to(SHIPPED_WEIGHTS)
    Path("lines.csv").write_text("image,text\nsigns/1.png,欢迎光临", "utf-8")
    assert option.split("=")[0] in run("idspect", "eval", "lines.csv", option, status=2).stderr


def test_eval_gives_precision_and_recall_on_labelled_pictures():
    # The second label misses a fault, and the third claims one.
    marked = "1.png,欢迎光临", "2.png,欢迎光[临]", "1.png,[欢]{迎}光临"
    Path("signs/labels.csv").write_text("\n".join(["Image,Marked", *marked]), "utf-8")
    found = json.loads(run("idspect", "eval", "signs/labels.csv", "--json").stdout)
    assert found["pictures"]["precision"] == 1 and found["pictures"]["recall"] == 0.5
    expected = {"count": 11, "faulty": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5}
    assert found["ideographs"] == pytest.approx(expected | {"sound_flagged": 1 / 9})

    Path("signs/labels.csv").write_text("image,text,verdict\n1.png,欢迎光临,maybe\n", "utf-8")
    assert "row 2: `verdict`" in run("idspect", "eval", "signs/labels.csv", status=2).stderr
