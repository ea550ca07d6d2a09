import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from stock import euler_pictures
from torchvision.transforms.functional import to_tensor

from common.text.prompts import Prompt, targets_in
from poca.datasets.builtin import open_prompts
from poca.generators import Loading
from poca.generators.signs.generator import SignGenerator
from poca.generators.signs.style import Style
from poca.rewards.clip import ClipScore
from poca.rewards.ocr import OcrReward
from poca.training.evaluation import fixed_requests


@given(st.integers(0, 10_000))
def test_a_described_style_is_understood(seed):
    style = Style.random(np.random.default_rng(seed))
    assert style.is_legible
    assert Style.from_prompt(style.describe("“Red Stone 金木”")) == style


def test_chinese_prompts_set_the_style_too():
    assert Style.from_prompt("红底金字的木牌，写着“蓝天”") == Style("wooden", "red", "gold")
    assert Style.from_prompt("蓝色金属牌，白色的文字") == Style("metal", "blue", "white")


@given(st.integers(0, 10_000))
def test_a_negative_prompt_rules_out_only_what_the_prompt_leaves_open(seed):
    style = Style.from_prompt(f"a red sign, number {seed}", "red, white, 黄色, neon or wood")
    assert style.board == "red" and style.ink not in ("white", "yellow")
    assert style.material not in ("neon", "wooden")


def test_a_sign_of_another_shape_is_legible_and_one_without_text_is_blank():
    generator = SignGenerator(variety=0)
    generator.load(Loading([], Path(), torch.device("cpu"), torch.float32))
    view, scene = generator.sized(192, 128), "a blue metal sign with white letters"
    prompts = [view.prepare(Prompt(scene, text)) for text in [("山水人家",), ()]]
    pictures = euler_pictures(view, fixed_requests(prompts), 1, steps=6)
    assert pictures.shape == (2, 3, 128, 192)
    assert OcrReward()(pictures, [prompts[0]] * 2) == [1, 0]
    assert pictures[1, 0, 32:96, 32:160].max() < 0.5  # no white on the blue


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
        ("“好😀”", "U+1F600"),
        ("“a” “b” “c”", "one or two lines"),
        (f"“{'长' * 20}”", "generator.size=272"),
    ],
)
def test_what_cannot_be_drawn_is_refused(prompt, message):
    assert message in run("poca", "sample", prompt, status=2).stderr
