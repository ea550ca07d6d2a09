import numpy as np
import open_clip
import pytest
import random_models
import torch
from helpers import draw_text
from rapidocr import RapidOCR
from torchvision.transforms.functional import to_tensor

from common.errors import InputError
from common.ocr.engine import shared_ocr
from common.text.prompts import Prompt
from poca.generators.signs.fidelity import glyph_correlation
from poca.generators.signs.layout import draw_glyphs, lay_out
from poca.rewards.clip import ClipIqa, ClipScore, HpsScore
from poca.rewards.ocr import OcrReward

TEXTS = [("欢迎光临",), ("Fresh Bread", "每日面包"), ("24小时营业中",)]


def sign(lines, ground="white"):
    placed = {(10, 20 + 80 * row): line for row, line in enumerate(lines)}
    return draw_text(placed, size=(224, 224), em=32, ground=ground)


@pytest.fixture(scope="module")
def signs():
    grounds = ["white", "yellow", "pink"]
    images = torch.stack([to_tensor(sign(*pair)) for pair in zip(TEXTS, grounds, strict=True)])
    return images, [Prompt(f"a {g} sign", text) for g, text in zip(grounds, TEXTS, strict=True)]


@pytest.mark.parametrize(
    "reward", [OcrReward(), ClipScore(), ClipIqa()], ids=lambda r: type(r).__name__
)
def test_scores_depend_on_neither_order_nor_batch(reward, signs):
    images, prompts = signs
    together = reward(images, prompts)
    alone = [reward(images[i : i + 1], prompts[i : i + 1])[0] for i in range(3)]
    # Kernels for different batch sizes may round bf16 differently.
    assert together == pytest.approx(alone, abs=0.01)
    assert reward(images.flip(0), prompts[::-1]) == pytest.approx(together[::-1], abs=0.01)


def test_ocr_scores_the_target_and_not_the_scene(signs):
    images, prompts = signs
    assert OcrReward()(images, prompts) == [1, 1, 1]
    assert OcrReward()(images[:1], [Prompt("a sign", ("欢迎再来",))]) == [0.5]


def test_ocr_reads_each_line_in_its_own_region(signs):
    top, bottom = (((5, y), (215, y), (215, y + 48), (5, y + 48)) for y in (20, 100))
    prompts = [Prompt("", TEXTS[1], (top, bottom)), Prompt("", TEXTS[1], (bottom, top))]
    assert OcrReward()(signs[0][[1, 1]], prompts) == [1, 0]


def test_a_region_is_read_without_its_neighbours_and_with_what_runs_on():
    image = to_tensor(sign(["SALE", "ends Sunday"]))[None]
    assert OcrReward()(image, [Prompt("", ("SALE",))]) == [1]
    assert OcrReward().read_regions(image, [Prompt("", ("Sun", "sale"))]) == [["Sunday", "sale"]]


def test_ocr_marks_the_characters_that_it_misses(signs):
    ((first, *_, wrong, missing),) = OcrReward().explain(
        signs[0][:1], [Prompt("", ("欢迎光顾我",))]
    )
    assert first[::2] == ("欢", "sound") and first[1] == pytest.approx((10, 26, 42, 66), abs=8)
    assert wrong[::2] == ("顾", "wrong") and missing == ("我", None, "missing")


def test_blank_and_noisy_pictures_score_zero():
    noise = torch.rand(3, 96, 96, generator=torch.Generator().manual_seed(0))
    images = torch.stack([torch.ones_like(noise), torch.zeros_like(noise), noise])
    assert OcrReward()(images, [Prompt("", ("欢迎",))] * 3) == [0, 0, 0]


def test_ocr_reads_what_stock_rapidocr_reads():
    picture = sign(TEXTS[1])
    (boxes,) = shared_ocr().read([np.array(picture)])
    assert tuple(box.text for box in boxes) == RapidOCR()(picture).txts == TEXTS[1]


def test_characters_outside_the_ocr_alphabet_are_listed(capsys):
    OcrReward().load([Prompt("", ("欢迎",)), Prompt("", ("好𠀾",))], torch.device("cpu"))
    assert "1 targets have characters that the OCR cannot read: “好𠀾”" in capsys.readouterr().err


def test_clip_rewards_equal_stock_open_clip(signs):
    images, prompts = signs
    model, _, preprocess = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    texts = open_clip.tokenize([prompts[0].prompt, "Good photo.", "Bad photo."])
    with torch.no_grad():
        picture = model.eval().encode_image(preprocess(sign(TEXTS[0]))[None], normalize=True)[0]
        cosines = model.encode_text(texts, normalize=True) @ picture
    ours = [kind(precision="fp32")(images[:1], prompts[:1])[0] for kind in (ClipScore, ClipIqa)]
    stock = [2.5 * cosines[0].item(), (100 * cosines[1:]).softmax(0)[0].item()]
    assert ours == pytest.approx(stock, abs=1e-4)


def test_hps_equals_the_hpsv2_package(tmp_path):
    """The expected scores are those of hpsv2 1.2.0, on the same weights."""
    reward = HpsScore(**random_models.save_hps(tmp_path), precision="fp32")
    for size, ground, prompt, expected in [
        ((512, 512), "red", "a red sign", 0.103609),
        ((300, 150), "yellow", "a very long prompt " * 40, -0.040476),
        ((224, 224), "white", "写着“你好”", 0.095465),
    ]:
        image = to_tensor(draw_text({(20, 20): "Open"}, size, ground=ground))
        assert reward(image[None], [Prompt(prompt, ())]) == pytest.approx([expected], abs=1e-4)
    assert reward.clip.tokenize(["long " * 200])[0, -1] == reward.clip.tokenize.eot_token_id


def test_missing_weights_are_named_with_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="hf download xswu/HPSv2 HPS_v2"):
        HpsScore().load([], torch.device("cpu"))
    with pytest.raises(InputError, match=r"craft_mlt_25k\.zip and .*zh_sim_g2\.zip"):
        OcrReward("easyocr", weights=str(tmp_path)).load([], torch.device("cpu"))


def test_easyocr_reads_as_it_does_on_its_own(tmp_path, monkeypatch):
    """On random weights."""
    import easyocr

    random_models.save_easyocr(tmp_path, monkeypatch)
    stock = easyocr.Reader(
        ["ch_sim", "en"], False, tmp_path, download_enabled=False, quantize=False
    )
    picture = np.array(draw_text({(4, 0): "欢迎"}, (96, 64)))
    ours = OcrReward("easyocr", weights=str(tmp_path)).ocr
    ((_, text, confidence),) = stock.recognize(picture)
    assert ours.recognize([picture]) == [(text, pytest.approx(confidence))]

    monkeypatch.setattr(ours._reader, "detect", lambda picture: ([[[1, 9, 2, 5]]], [[]]))
    ((band,),) = ours.detect([picture], "quick")
    assert band.outline == pytest.approx(np.array([[1, 2], [9, 2], [9, 5], [1, 5]]), abs=1e-4)


def test_glyph_correlation_is_one_for_the_true_glyphs_only():
    true, other = (draw_glyphs(lay_out([text], 160), 160, 8)[0] for text in ("欢迎 A", "再见 B"))
    images = torch.tensor(np.stack([0.9 - 0.5 * true, 0.9 - 0.5 * other]))[:, None].repeat(
        1, 3, 1, 1
    )
    prompt = Prompt("a white paper sign with black letters", ("欢迎 A",))
    right, wrong = glyph_correlation(images, [prompt] * 2)
    assert right == pytest.approx(1, abs=1e-4)
    assert wrong < 0.4
