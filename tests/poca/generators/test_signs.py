import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.functional import to_tensor

from common.text.prompts import Prompt, targets_in
from poca.datasets.builtin import open_prompts
from poca.generators.signs.style import Style
from poca.rewards.clip import ClipScore
from poca.rewards.ocr import OcrReward


@given(st.integers(0, 10_000))
def test_a_described_style_is_understood(seed):
    style = Style.random(np.random.default_rng(seed))
    assert style.is_legible
    assert Style.from_prompt(style.describe("“Red Stone 金木”")) == style


def test_chinese_prompts_set_the_style_too():
    assert Style.from_prompt("红底金字的木牌，写着“蓝天”") == Style("wooden", "red", "gold")
    assert Style.from_prompt("蓝色金属牌，白色的文字") == Style("metal", "blue", "white")


def test_held_out_characters_never_train():
    names = ["builtin:characters", "builtin:held-out-characters"]
    training, held_out = (set("".join(targets_in(open_prompts(name)))) for name in names)
    assert training.isdisjoint(held_out)


def test_the_shipped_generator_writes_the_text_in_the_colour_asked_for():
    scenes = ["a red wooden sign with white letters", "a blue metal sign with white letters"]
    Path("p.txt").write_text("".join(f"{s} that says “山水人家” “Open”\n" for s in scenes), "utf-8")
    run("poca", "sample", "--prompts", "p.txt", "-o", "signs", "--set", "generator.variety=0")
    images = torch.stack([to_tensor(Image.open(p)) for p in sorted(Path("signs").iterdir())])
    assert OcrReward()(images, [Prompt("", ("山水人家", "Open"))] * 2) == [1, 1]
    prompts = [Prompt(scene, ("",)) for scene in scenes]
    right, swapped = ClipScore()(images, prompts), ClipScore()(images, prompts[::-1])
    assert min(np.subtract(right, swapped)) > 0


def test_pretraining_lowers_the_loss_and_its_folder_samples():
    settings = "out=run steps=30 batch_size=2 width=16 inner_blocks=1 lr=0.01 wandb.mode=disabled"
    run("poca", "pretrain", *settings.split())
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["after"]["flow"] < 0.8 * summary["before"]["flow"]
    run(
        "poca",
        "sample",
        "“好”",
        "--set",
        "generator.path=run/generator",
        "--set",
        "generator.size=256",
    )
    assert Image.open("picture.png").size == (256, 128)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("a sign", "no target"),
        ("“好😀”", "U+1F600"),
        ("“a” “b” “c”", "one or two lines"),
        (f"“{'长' * 20}”", "generator.size=272"),
    ],
)
def test_what_cannot_be_drawn_is_refused(prompt, message):
    assert message in run("poca", "sample", prompt, status=2).stderr
