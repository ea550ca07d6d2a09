"""AnyText against its original code.

data/anytext_shapes.json.gz lists the tensors of the original model at a small width, and
data/anytext_expected.jsonl samples what that model computes with `named_tensor` as its weights.
"""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import load_policy
from random_models import TARGETS, named_tensor
from torch.nn import functional as F

from common.errors import InputError
from common.text.prompts import Prompt
from poca.generators.anytext import checkpoints, conditions
from poca.generators.anytext.generator import AnyText
from poca.policy.rollout import Request

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def original_state():
    shapes = json.loads(gzip.decompress((DATA / "anytext_shapes.json.gz").read_bytes()))
    return {name: named_tensor(name, shape) for name, shape in shapes.items()}


@torch.no_grad()
def test_conditions_noise_and_pictures_equal_the_originals(original_state):
    cases = list(map(json.loads, (DATA / "anytext_expected.jsonl").read_text("utf-8").splitlines()))
    prompts = [replace(Prompt.from_row(case), prompt=case["prompt"]) for case in cases]
    torch.save({"state_dict": original_state}, "anytext.ckpt")
    settings = "generator.path=anytext.ckpt generator.size=128 rollout.steps=4 rollout.guidance=9"
    policy = load_policy(prompts, f"generator._target_={TARGETS['anytext']}", *settings.split())
    generator, latents = policy.generator, 25 * named_tensor("latents", (1, 4, 16, 16))
    # One batch, although one prompt takes two chunks of tokens and the other one.
    pictures = policy.pictures([Request(prompt, 1) for prompt in prompts], policy.rollout)
    for case, prompt, picture in zip(cases, prompts, pictures, strict=True):
        lines = zip(prompt.text, prompt.polygons, strict=True)
        glyphs = torch.tensor(
            sum(conditions.glyph_map(*line, generator.face, (128, 128)) for line in lines)
        )
        noise = generator.forward(latents, generator.schedule(4)[1:2], generator.encode([prompt]))
        ours = {
            "glyphs": F.avg_pool2d(glyphs[None], 64),
            "noise": noise[..., 2::5, 2::5],
            "picture": picture[..., 16::48, 16::48],
        }
        for name, values in ours.items():
            assert values.flatten().tolist() == pytest.approx(case[name], abs=1e-3), name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("control_model.glyph_block.4.bias", "lacks tensors"),
        ("model.diffusion_model.out.2.weight", "lacks tensors"),
        ("control_model.stray.weight", "has unused tensors"),
    ],
)
def test_the_original_layout_loads_strictly(original_state, name, message):
    state = dict(original_state)
    if state.pop(name, None) is None:
        state[name] = torch.zeros(1)
    torch.save(state, "anytext.ckpt")
    with pytest.raises(InputError, match=message):
        checkpoints.from_original(Path("anytext.ckpt"))


def test_the_later_projection_with_a_norm_loads_too(original_state):
    state = {
        name.replace("manager.proj.", "manager.proj.0."): v for name, v in original_state.items()
    }
    state |= {f"embedding_manager.proj.1.{name}": torch.ones(64) for name in ("weight", "bias")}
    torch.save(state, "anytext.ckpt")
    projection = checkpoints.from_original(Path("anytext.ckpt")).prompt_encoder.projection
    assert projection(torch.randn(2560)).mean().item() == pytest.approx(1)


def test_the_caption_has_a_star_for_each_line_and_not_the_lines():
    prompt = Prompt("a 5* “Ritz” door: “Open”", ("Open", "欢迎"))
    assert conditions.caption(prompt).split() == "a 5 “Ritz” door: , that reads * , * .".split()


@pytest.mark.parametrize("count", [1, 3, 20])
def test_default_lines_lie_inside_the_picture_and_apart(count):
    prompt = AnyText().prepare(Prompt("", tuple("好" * (20 - n) for n in range(count))))
    assert all(
        0 <= value < 512 for polygon in prompt.polygons for point in polygon for value in point
    )
    assert (
        sum(conditions.position_map(polygon, (512, 512)) for polygon in prompt.polygons).max() == 1
    )


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (Prompt("", ("x" * 21,)), "over 20 characters"),
        (Prompt("", ("x",), (((600, 600), (700, 600), (700, 700)),)), "outside"),
    ],
)
def test_what_anytext_cannot_write_is_refused(prompt, message):
    with pytest.raises(InputError, match=message):
        AnyText().prepare(prompt)
