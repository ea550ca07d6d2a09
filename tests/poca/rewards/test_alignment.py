import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data
from torchvision.transforms.functional import to_tensor

from common.text.prompts import Prompt
from poca.datasets.builtin import open_prompts
from poca.rewards import clip
from poca.rewards.clip import ClipScore, is_foreign
from poca.rewards.encoders import siglip_folder, split_to_fit

CPU = torch.device("cpu")
PHOTOS = [
    Image.fromarray(p).resize((224, 224)) for p in (data.chelsea(), data.coffee(), data.rocket())
]
IMAGES = torch.stack(list(map(to_tensor, PHOTOS)))
CHINESE = "一只虎斑猫的特写", "木桌上的一杯 Espresso", "发射台上的火箭"
ENGLISH = "A close-up of a tabby cat.", "A cup of espresso on a table.", "A rocket on its pad."


def table(reward, texts):
    """[prompt, picture]"""
    return torch.tensor([reward(IMAGES, [Prompt(text)] * 3) for text in texts])


def test_a_chinese_prompt_finds_its_picture_as_in_stock_siglip():
    from transformers import AutoImageProcessor, SiglipProcessor

    reward = ClipScore(precision="fp32")
    scores = table(reward, CHINESE)
    assert scores.argmax(1).tolist() == [0, 1, 2]

    resizer = AutoImageProcessor.from_pretrained(siglip_folder(reward.multilingual))
    processor = SiglipProcessor(resizer, reward._siglip.tokenizer)
    texts = [text.lower() for text in CHINESE]
    inputs = processor(PHOTOS, texts, padding="max_length", max_length=64, return_tensors="pt")
    stock = reward._siglip.model(**inputs)
    cosines = stock.text_embeds @ stock.image_embeds.T
    torch.testing.assert_close(scores, 2.5 * (cosines + 0.15), atol=1e-4, rtol=0)

    mixed = reward(IMAGES[:2], [Prompt(CHINESE[0]), Prompt(ENGLISH[1])])
    alone = scores[0, 0].item(), *reward(IMAGES[1:2], [Prompt(ENGLISH[1])])
    assert mixed == pytest.approx(alone, abs=1e-4)


def test_a_long_prompt_is_read_to_its_end_and_english_downloads_no_more(monkeypatch, capsys):
    monkeypatch.setattr(clip, "siglip_folder", None)
    texts = ["It is sharp and well composed, in balanced colours. " * 8 + x for x in ENGLISH]
    whole, papers = (ClipScore(precision="fp32", whole_prompt=flag) for flag in (True, False))
    whole.load([*open_prompts("builtin:signs"), *map(Prompt, texts)], CPU)
    assert table(whole, texts).argmax(0).tolist() == [0, 1, 2]
    assert table(whole, ENGLISH[:1]).equal(table(papers, ENGLISH[:1]))

    papers.load([Prompt(texts[0]), Prompt(CHINESE[0]), *map(Prompt, ENGLISH[:2])], CPU)
    assert "50% of the prompts" in capsys.readouterr().err
    assert table(papers, texts[:1]).equal(table(papers, texts[1:2]))


def test_the_scene_decides_the_language_and_the_text_does_not():
    assert not is_foreign(Prompt("a café sign “欢迎” or 出口, 5 µm", ("出口",)))
    assert all(is_foreign(Prompt(p, ("OPEN",))) for p in ("招牌“OPEN”", "вывеска", "かんばん"))


@given(st.text("ab 明，。.\n", max_size=60), st.integers(1, 12))
def test_pieces_fit_and_lose_nothing(text, room):
    pieces = split_to_fit(text, len, room)
    assert "".join(pieces) == text and max(map(len, pieces)) <= room
