import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_text, run
from PIL import Image, ImageDraw
from torchvision.transforms.functional import to_tensor

from common.errors import InputError
from common.ocr.detection import Finder
from common.ocr.engine import Ocr
from idspect import Inspector, decompose

WELCOME = draw_text({(40, 60): "欢迎光临"})
LONG_LINE = "春天的花园里开满了各种颜色的鲜花孩子们在草地上快乐地奔跑老人坐在树下喝茶聊天看报"


@pytest.fixture(scope="module")
def inspector():
    return Inspector()


@pytest.mark.parametrize(
    ("placed", "size", "text"),
    [
        ({(20, 20): LONG_LINE}, (1660, 100), LONG_LINE),
        (
            {(140, 10): "\n".join("床前明月光"), (50, 10): "\n".join("疑是地上霜")},
            (240, 280),
            "床前明月光疑是地上霜",
        ),
        (
            {(20, 20): "Coffee 咖啡 24小时", (20, 110): "今日特价 50% OFF"},
            (400, 200),
            ["今日特价 50% OFF", "Coffee 咖啡 24小时"],
        ),
        ({(20, 20): "加油", (20, 80): "中国", (20, 140): "加油"}, (140, 220), "加油中国加油"),
    ],
    ids=["40 characters", "columns from the right", "mixed scripts", "repeated"],
)
def test_correct_text_scores_high(inspector, placed, size, text):
    report = inspector.inspect(draw_text(placed, size), text)
    assert report.semantic == 1 and report.structure >= 0.95


def test_glyphs_have_their_boxes_and_expected_characters(inspector):
    report = inspector.inspect(WELCOME, "欢迎来临")
    assert [glyph.expected for glyph in report.glyphs] == list("欢迎来临")
    assert [glyph.character for glyph in report.glyphs] == list("欢迎光临")
    for place, glyph in enumerate(report.glyphs):
        assert glyph.box == pytest.approx((41 + 40 * place, 72, 79 + 40 * place, 110), abs=4)
    assert [glyph.is_faulty for glyph in report.glyphs] == [False, False, True, False]
    assert report.semantic == 0.75 and report.reward == pytest.approx(0.75 * 0.85, abs=0.01)
    mixed = Inspector(semantic_weight=0.5).inspect(WELCOME, "欢迎来临")
    assert mixed.reward == (report.semantic + report.structure) / 2
    assert inspector.score([WELCOME], ["欢迎来临"]) == [report.reward]


def test_a_damaged_glyph_costs_structure(inspector):
    damaged = WELCOME.copy()
    ImageDraw.Draw(damaged).rectangle((175, 89, 200, 112), "white")  # the lower right of 临
    for judge in (inspector, Inspector(matching="crop")):
        assert judge.inspect(damaged, "欢迎光临").structure < 0.95
    flags = [glyph.is_malformed for glyph in inspector.inspect(damaged).glyphs]
    assert flags == [False, False, False, True]


def misreading(monkeypatch, text):
    spell = Ocr.spell

    def misread(spelling):
        pairs = zip(spelling.symbols, text, strict=False)
        return spelling._replace(symbols=[s._replace(text=c) for s, c in pairs if c != " "])

    monkeypatch.setattr(Ocr, "spell", lambda self, crops: list(map(misread, spell(self, crops))))


def test_the_reader_reads_pixels_and_not_the_ocr(inspector, monkeypatch):
    misreading(monkeypatch, "再见你好")
    report = Inspector(matching="crop").inspect(WELCOME, "欢迎光临")
    assert report.semantic == 0 and report.structure > 0.98
    crops = [WELCOME.crop((34, 66, 206, 116)), draw_text({(4, 0): "Open 24h"}, (190, 60))]
    assert inspector.read(crops) == [decompose("欢迎光临"), []]


@pytest.mark.parametrize("misread", ["欢迎先临", "欢迎 临"])
def test_a_sound_glyph_that_ocr_misreads_or_skips_is_sound(inspector, monkeypatch, misread):
    misreading(monkeypatch, misread)
    report = inspector.inspect(WELCOME, "欢迎光临")
    assert report.passed and report.semantic == 0.75 and report.reward > 0.97


def test_a_character_that_ocr_cannot_spell_is_judged_by_its_components(inspector):
    sound, other = inspector.inspect_all(
        [draw_text({(40, 60): x}) for x in ("硷水面", "砼水面")], ["硷水面"] * 2
    )
    assert sound.passed and not other.passed


def test_scrambled_duplicated_and_missing_text_cost(inspector):
    pictures = [
        draw_text({(40, 60): "临光迎欢"}),
        draw_text({(20 + 80 * place, 60): character for place, character in enumerate("光临欢迎")}),
        draw_text({(40, 20): "欢迎光临", (40, 120): "欢迎光临"}),
        draw_text({(40, 60): "欢迎"}),
    ]
    assert max(inspector.score(pictures, ["欢迎光临"] * 4)) < 0.85
    extra = [
        draw_text({(40, 60): "欢迎光临啊"}),
        draw_text({(40, 20): "欢迎光临", (40, 120): "天"}),
    ]
    assert inspector.score(extra, ["欢迎光临"] * 2) == pytest.approx(
        [0.8 * 0.85, 1 - 0.4 / 5], abs=0.01
    )
    assert max(inspector.score([WELCOME] * 3, ["春夏秋冬", "吹仰先监", "好"])) < 0.3
    assert inspector.score([draw_text({})], ["欢迎光临"]) == [0]


def test_a_target_without_ideographs_gets_the_papers_semantic_reward():
    report = Inspector(matching="crop").inspect(draw_text({(40, 60): "Open"}), "Oven")
    assert (report.reward, report.semantic, report.structure) == (0.75, 0.75, None)


def test_every_kind_of_picture_scores_alike(inspector):
    WELCOME.save("图.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    WELCOME.rotate(90, expand=True).save("turned.jpg", exif=exif)
    deep = Image.fromarray(np.asarray(WELCOME.convert("L")).astype(np.uint16) * 200 + 5000)
    clear = [
        draw_text({(40, 60): "欢迎光临"}, ink=ink, ground=0, mode="RGBA")
        for ink in ("white", "black")
    ]
    tight = WELCOME.crop((38, 69, 202, 113))
    sizes = [tight, tight.resize((60, 16)), draw_text({(2500, 0): "欢迎光临"}, (6000, 60))]
    pictures = ["图.png", Path("turned.jpg"), to_tensor(WELCOME), deep, WELCOME.convert("L")]
    assert min(inspector.score([*pictures, *clear, *sizes], ["欢迎光临"] * 10)) > 0.95
    assert inspector.score([Image.new("L", (1, 1)), Image.new("L", (9000, 2))], ["好"] * 2) == [
        0,
        0,
    ]


@pytest.mark.parametrize("matching", ["consistency", "concatenation", "character"])
def test_the_other_matchings_are_settings(matching):
    picture = draw_text({(40, 20): "欢迎", (40, 120): "光临"})
    in_order, swapped = Inspector(matching=matching).score(
        [picture] * 2, [["欢迎", "光临"], ["光临", "欢迎"]]
    )
    assert in_order == 1
    assert (swapped < 1) == (matching == "concatenation")


def test_a_used_inspector_can_be_copied(inspector):
    score = inspector.score([WELCOME], ["欢迎光临"])
    assert pickle.loads(pickle.dumps(inspector)).score([WELCOME], ["欢迎光临"]) == score


def test_bad_arguments_are_named(inspector):
    with pytest.raises(InputError, match="2 pictures but 1 texts"):
        inspector.score([WELCOME] * 2, ["好"])
    with pytest.raises(InputError, match="empty"):
        inspector.score([WELCOME], [" "])
    with pytest.raises(InputError, match="nowhere does not exist"):
        Inspector(reader="nowhere")


def test_inspect_command():
    WELCOME.save("sign.png")
    report = json.loads(
        run("idspect", "inspect", "sign.png", "--text", "欢迎", "--text", "光临", "--json").stdout
    )
    assert report["reward"] > 0.99 and report["glyphs"][0]["ids"] == decompose("欢")
    assert "OCR reads: 欢迎光临" in run("idspect", "inspect", "sign.png").stdout
    assert "gone.png: No such file" in run("idspect", "inspect", "gone.png", status=2).stderr


def test_score_command_on_a_folder_and_a_manifest():
    def rewards(*arguments, status=0):
        output = run("idspect", "score", *arguments, status=status).stdout
        return [json.loads(line)["reward"] for line in output.splitlines()]

    Path("signs").mkdir()
    WELCOME.save("signs/2.png")
    draw_text({(40, 60): "Open"}).save("signs/10.PNG")
    Path("signs/10.txt").write_text("Open")
    assert "2.png has no target" in run("idspect", "score", "signs", status=2).stderr
    Path("prompts.txt").write_text("“欢迎光临”\n“Oven”\n", "utf-8")
    assert rewards("signs", "--prompts", "prompts.txt") == pytest.approx([1, 0.64], abs=0.02)
    assert rewards("signs", "--text", "Open") == pytest.approx([0, 1], abs=0.02)

    Path("signs/broken.png").write_text("not a picture")
    Path("signs/list.csv").write_text("Image;Text\nbroken.png;好\n2.png;欢迎光临\n", "utf-8-sig")
    assert rewards("signs/list.csv", status=2) == pytest.approx([None, 1], abs=0.01)


def test_the_idspect_preset_post_trains_the_generator():
    Path("held.txt").write_text("“山水”\n", "utf-8")
    settings = "out=run steps=2 group_size=4 eval_prompts=held.txt wandb.mode=disabled"
    run("poca", "train", "idspect", *settings.split())
    summary = json.loads(Path("run/summary.json").read_text())
    assert 0.5 < summary["before"]["glyph_correlation"] != summary["after"]["glyph_correlation"]


@pytest.mark.parametrize(("em", "looks"), [(44, 1), (7, 2)])
def test_the_detector_looks_again_for_small_text(inspector, monkeypatch, em, looks):
    picture, sizes, find = draw_text({(30, 100): "欢迎光临"}, (512, 512), 44), [], Finder._look
    picture.paste(draw_text({(30, 0): "今日特价"}, (512, 80), em), (0, 300))
    monkeypatch.setattr(
        Finder, "_look", lambda *given: sizes.extend(map(len, given[1])) or find(*given)
    )
    assert len(inspector.inspect(picture, "欢迎光临").lines) == 2
    assert sizes[0] == 512 and len(sizes) == looks and sum(sizes[1:]) < 200  # only a strip
