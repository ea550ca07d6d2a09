"""Credit by place, a reward's own gradient, and repair."""

import json
from pathlib import Path

import numpy as np
import pytest
import random_models
import torch
from helpers import (
    TINY,
    adapter,
    assert_identical,
    draw_text,
    load_policy,
    run,
    start,
    write_prompts,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.functional import to_tensor

from common.config.loading import load_config
from common.places import Place, Placed
from common.text.prompts import Prompt
from idspect import Inspector
from poca.config import PolicyConfig
from poca.objectives import Clipped, Step
from poca.parts import Drawing, Judges
from poca.policy.cells import Cells
from poca.policy.repair import judged, repair
from poca.policy.rollout import Request
from poca.samplers import CPS
from poca.training.data import PromptData
from poca.training.grpo import GRPO
from poca.training.places import local_scores, mapped_loss

HALVES = "rewards.ocr._target_=helpers.BrightLeftDarkRight"


def first_gradient(*settings):
    write_prompts()
    config = load_config(
        PolicyConfig, [*TINY, "group_size=6", "max_grad_norm=1e9", *settings], "poca"
    )
    drawing = Drawing.from_config(config)
    module = GRPO(config, PromptData(config, drawing.prepare), drawing, Judges.from_config(config))
    module.load_models(torch.device("cpu"))
    before = torch.nn.utils.parameters_to_vector(module.parameters()).detach()
    module.learn(0, torch.optim.SGD(module.parameters(), 1))
    return before - torch.nn.utils.parameters_to_vector(module.parameters()).detach()


@pytest.mark.parametrize(
    "settings",
    [
        ["advantage.method=pareto"],
        ["advantage.method=sum", "advantage.weights={ocr: 2, clip: -1}"],
        ["objective._target_=poca.objectives.NFT", "rollout.shared_noise=false"],
    ],
)
def test_one_box_over_the_picture_is_plain_grpo(settings):
    whole = "rewards.ocr._target_=helpers.placed_brightness"
    plain, placed = (
        first_gradient(whole, *settings, f"credit_by_place={x}") for x in (False, True)
    )
    assert plain.norm() > 0 and (plain - placed).norm() < 1e-3 * plain.norm()


def test_a_map_gives_the_gradient_of_log_probabilities_weighted_element_by_element():
    torch.manual_seed(0)
    latents, velocity, noise = torch.randn(3, 2, 3, 4, 5)
    maps, schedule, sampler = 2 * torch.rand(2, 1, 4, 5) - 1, torch.tensor([0.9, 0.6]), CPS()
    step = Step(latents, velocity, sampler.step(latents, velocity, schedule, 0, noise).latents)
    now = velocity.clone().requires_grad_()
    loss, _ = mapped_loss(lambda v, a: Clipped().loss(step, v, a, sampler, schedule, 0), now, maps)
    moved = sampler.step(latents, now, schedule, 0, taken=step.outcome)
    by_hand = maps * (step.outcome - moved.mean).square() / (2 * moved.std**2)
    gradients = [torch.autograd.grad(x.sum(), now)[0] for x in (loss, by_hand.mean((1, 2, 3)))]
    torch.testing.assert_close(*gradients)


def test_a_place_is_compared_with_the_same_place_in_its_group():
    left, right = (0, 0, 2, 2), (2, 0, 4, 2)
    group = [Placed(0.5, [Place(left, a), Place(right, b)]) for a, b in [(0.9, 0.1), (0.5, 0.5)]]
    group[0].unwanted = [(4, 0, 5, 2)]
    assert local_scores(group, 0, Cells((3, 1, 3), 6, 2)).flatten().tolist() == pytest.approx(
        [1, -1, -0.5]
    )


@given(st.integers(1, 6), st.integers(1, 6), st.lists(st.integers(0, 48), min_size=4, max_size=4))
def test_a_box_covers_the_cells_that_its_pixels_lie_in(rows, columns, sides):
    (x0, x1), (y0, y1) = sorted(sides[:2]), sorted(sides[2:])
    pixels = torch.zeros(1, 8 * rows, 8 * columns)
    pixels[:, y0:y1, x0:x1] = 1
    expected = torch.nn.functional.avg_pool2d(pixels, 8).flatten()
    for shape in (4, rows, columns), (rows * columns, 16):
        cover = Cells(shape, 8 * columns, 8 * rows).cover([(x0, y0, x1, y1)])
        assert torch.broadcast_shapes(cover.shape, shape) == shape
        torch.testing.assert_close(cover.flatten(), expected)


@pytest.mark.parametrize("name", ["qwen", "sd3"])
def test_a_window_of_the_latent_decodes_to_that_part_of_the_picture(name, model_folder):
    prompt = Prompt("a sign", ("A",), width=320, height=192)
    policy = load_policy([prompt], *random_models.settings(name, model_folder(name)))
    generator, _ = policy.sized(prompt, policy.rollout)
    latent = torch.randn(generator.latent_shape(), generator=torch.Generator().manual_seed(0))
    part, (x, y) = Cells(latent.shape, 320, 192).decode_around(
        generator, latent, (200, 90, 260, 130)
    )
    assert part.shape == (3, 128, 128) and x <= 200 - 16 and y <= 90 - 16
    whole = generator.decode(latent[None])[0, :, int(y) :, int(x) :][:, :128, :128]
    inner = torch.stack([part, whole])[..., 24:-24, 24:-24].flatten(1)
    assert torch.corrcoef(inner)[0, 1] > 0.9  # a VAE's norms and attention see all that it is given


def test_blame_goes_to_the_glyph_its_line_or_the_picture():
    image = to_tensor(draw_text({(40, 20): "欢迎先", (40, 120): "ALE"}))
    (placed,) = Inspector()(image[None], [Prompt("", ("欢迎光临", "SALE", "再见"))])
    assert [x.is_faulty for x in placed.places] == [0, 0, 1, 1, 1, 0, 0, 0, 1, 1]
    wrong, missing, nowhere = (placed.places[number] for number in (2, 3, 9))
    assert wrong.box == pytest.approx((121, 32, 159, 70), abs=4) and wrong.weight == 1
    assert missing.box == pytest.approx((41, 32, 159, 70), abs=4) and missing.weight == 0.25
    assert (nowhere.box, nowhere.weight) == (None, 0.1)
    assert [patch.text for patch in placed.patches] == ["欢", "迎", "光", "SALE"]


@pytest.mark.parametrize(
    ("drawn", "right", "wrong"),
    [
        ("欢迎光临", "欢迎光临", "欢迎来临"),
        ("欢\n迎\n光", "欢迎光", "欢迎来"),
        ("Market", "MARKET", "Marker"),
    ],
)
def test_the_judges_loss_is_low_for_the_text_and_its_gradient_stays_on_it(drawn, right, wrong):
    inspector, image = Inspector(), to_tensor(draw_text({(40, 20): drawn})).requires_grad_()
    placed = inspector(
        image.detach().expand(2, -1, -1, -1), [Prompt("", (x,)) for x in (right, wrong)]
    )
    low, high = inspector.loss([image] * 2, [x.patches for x in placed], [0, 0])
    assert low < 0.1 and high > 3 * low
    (gradient,) = torch.autograd.grad(high, image)
    assert gradient[..., 230:].abs().sum() == 0 < gradient.abs().sum()


def test_the_gradient_alone_teaches_each_half_its_own_brightness(model_folder):
    write_prompts()
    settings = [*TINY, *random_models.settings("qwen", model_folder("qwen")), HALVES]
    settings += """rewards.clip=null curriculum=null group_size=1 gradient.hold=0 steps=8 lr=0.01
    evaluation.measures.halves._target_=helpers.BrightLeftDarkRight out=run""".split()
    run("poca", "train", *settings)
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["after"]["halves"] > summary["before"]["halves"] + 0.003


def test_glyphs_resumes_exactly_and_two_ranks_agree():
    Path("held.txt").write_text("“山水”\n", "utf-8")
    settings = """glyphs eval_prompts=held.txt prompts_per_step=2 group_size=2 credit_by_place=true
    evaluation.measures.clip=null evaluation.measures.aesthetic=null wandb.mode=disabled
    trainer.precision=fp32 rewards.ocr.precision=fp32 rollouts_every=null""".split()
    two = start("poca", "train", *settings, "steps=2", "out=two", "trainer.devices=2")
    run("poca", "train", *settings, "steps=2", "out=whole")
    for steps in 1, 2:
        run("poca", "train", *settings, f"steps={steps}", "out=parts")
    assert_identical(adapter("parts"), adapter("whole"))
    assert two.wait(300) == 0
    one, other = (
        torch.cat([v.flatten() for k, v in sorted(adapter(x).items()) if "_B" in k])
        for x in ("whole", "two")
    )
    assert (one - other).norm() < 0.1 * one.norm()  # Adam's first steps are signs, which can flip


def test_qwen_glyphs_trains_on_pictures_that_have_text(model_folder, monkeypatch):
    write_prompts()
    text = to_tensor(draw_text({(8, 8): "Gate 欢迎"}, (192, 64), 32))
    decode = type(
        load_policy([], *random_models.settings("qwen", model_folder("qwen"))).generator
    ).decode
    monkeypatch.setattr(
        "poca.generators.qwen_image.QwenImage.decode",
        lambda self, latents: 0.2 * decode(self, latents) + 0.8 * text,
    )
    Path("prompts.txt").write_text(
        "".join(f"sign {n}: “Gate 欢{c}”\n" for n, c in enumerate("迎喜乐庆")), "utf-8"
    )
    settings = f"""qwen-glyphs generator.path={model_folder("qwen")} generator.width=192 out=run
    generator.height=64 prompts=prompts.txt prompts_per_step=2 group_size=2 steps=1 lora.rank=2
    evaluation.steps=2 evaluation.measures.clip=null evaluation.measures.aesthetic=null
    evaluation.measures.easyocr=null evaluation.best_by=ned wandb.mode=disabled""".split()
    assert "gave a gradient" in run("poca", "train", *settings).stderr
    assert all(weight.abs().max() > 0 for name, weight in adapter("run").items() if "to_v" in name)


@pytest.mark.parametrize("name", ["qwen", "sd15"])
def test_repair_redraws_only_what_is_faulty_and_keeps_only_gains(name, model_folder):
    prompt = Prompt("a sign", ("A",))
    policy = load_policy([prompt], *random_models.settings(name, model_folder(name)))

    def judge(images, prompts):
        height, width = images.shape[2:]
        left = images[..., : width // 2].mean((1, 2, 3)).tolist()
        return [Placed(x, [Place((0, 0, width / 2, height), x, 1, True)]) for x in left]

    requests = [Request(prompt, seed) for seed in range(3)]
    before = judged(policy, judge, requests, policy.latents(requests))
    before[2].placed.passed = True
    after = repair(policy, judge, before, rounds=4)
    assert after[2] is before[2] and all(
        b.placed >= a.placed for a, b in zip(before, after, strict=True)
    )
    changes = torch.stack([b.latent - a.latent for a, b in zip(before, after, strict=True)])
    right = Cells(changes.shape[1:], 2, 2).cover([(1, 0, 2, 2)])
    assert (changes * right).abs().sum() == 0 < changes.abs().sum()


def test_the_repair_command_mends_text():
    texts = ["蝴蝶咖啡", "锦绣餐厅", "繁华驿站"]
    Path("prompts.txt").write_text("".join(f"a red sign: “{t}”\n" for t in texts), "utf-8")
    scores = []
    for rounds in 0, 5:
        run("poca", "sample", "--prompts", "prompts.txt", "-o", rounds, "--repair", rounds)
        pictures = map(Image.open, sorted(Path(str(rounds)).iterdir()))
        scores.append(np.array(Inspector().score(list(pictures), texts)))
    assert (scores[1] > scores[0] - 0.01).all() and (scores[1] - scores[0]).mean() > 0.03
