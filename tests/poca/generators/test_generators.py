"""The real generators, on small random models, against stock diffusers."""

import json
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import gpu_check
import pytest
import random_models
import torch
from helpers import TINY, load_policy, run, write_prompts
from PIL import Image
from safetensors.torch import load_file, save_file
from stock import PROMPTS, euler_pictures, load_generator, stock_picture, stock_pipeline
from torchvision.transforms.functional import to_tensor

from common.config.loading import load_config
from common.config.parts import build
from common.errors import InputError
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.generators.latent import LatentGenerator
from poca.training.evaluation import fixed_requests

STOCK = [name for name in random_models.TARGETS if name != "anytext"]
TURBO_LEVELS = 1.0, 0.978, 0.954, 0.927, 0.895, 0.845, 0.705, 0.415


@pytest.mark.parametrize("name", STOCK)
def test_pictures_equal_the_stock_pipelines(name, model_folder):
    """With and without guidance; square, and wide with one prompt's own negative prompt."""
    folder, side = model_folder(name), random_models.SIZES[name]
    wide = [replace(prompt, width=2 * side, height=side) for prompt in PROMPTS]
    if name not in ("flux", "flux2"):
        wide[0] = replace(wide[0], negative_prompt="blurred")
    generator = load_generator(name, folder, PROMPTS + wide)
    pipeline, pictures = stock_pipeline(folder), []
    for prompts, guidance in [(PROMPTS, 1), (PROMPTS, 4), (wide, 4)]:
        view, requests = generator.sized_for(prompts[0]), fixed_requests(prompts)
        stock = [stock_picture(name, pipeline, r, view.latent_shape(), guidance) for r in requests]
        pictures.append(euler_pictures(view, requests, guidance))
        torch.testing.assert_close(pictures[-1], torch.stack(stock), atol=5e-5, rtol=0)
    assert (pictures[0] - pictures[1]).abs().max() > 1e-3

    latents = torch.randn(2, *view.latent_shape(), requires_grad=True)
    view.decode(latents)[0].sum().backward()
    assert latents.grad[0].abs().sum() > 0 and not latents.grad[1].any()


@pytest.mark.parametrize("name", [*STOCK, "anytext"])
def test_training_raises_a_reward_and_exports_reproduce_it(name, model_folder):
    write_prompts(10)
    folder = model_folder(name)
    settings = """out=run steps=15 group_size=16 lora.alpha=5 rewards.clip=null
    curriculum=null rollout.guidance=2 evaluation.measures.light._target_=helpers.brightness"""
    tuning = "lr=0.01", "rollout.noisy_window=[0]"
    run("poca", "train", *TINY, *random_models.settings(name, folder), *settings.split(), *tuning)
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["after"]["light"] > summary["before"]["light"] + 0.005

    for kind in ("diffusers", "comfyui", "merged"):
        run("poca", "export", "run", "--format", kind)
    assert "exists" in run("poca", "export", "run", status=2).stderr
    trained, comfy = (
        load_file(f"run/export/{k}/pytorch_lora_weights.safetensors")
        for k in ("diffusers", "comfyui")
    )
    first = next(key for key in trained if key.endswith("to_q.lora_A.weight")).removesuffix(
        ".lora_A.weight"
    )
    layer = "lora_" + first.replace(".", "_") if first.startswith("unet") else first
    assert len(comfy) == len(trained) * 3 // 2 and comfy[f"{layer}.alpha"] == 5
    assert torch.equal(comfy[f"{layer}.lora_up.weight"], trained[f"{first}.lora_B.weight"])

    run("poca", "sample", "run", PROMPTS[0].prompt)
    ours = to_tensor(Image.open("picture.png"))
    policy = load_policy(PROMPTS, *random_models.settings(name, folder), "rollout.guidance=2")
    request, shape = fixed_requests(PROMPTS)[0], policy.generator.latent_shape()
    component, kind = policy.generator.component, type(policy.network)
    merged = kind.from_pretrained("run/export/merged")
    if name == "anytext":  # diffusers has no pipeline for it, so its stock U-Net goes into ours
        adapted = kind.from_pretrained(folder / "unet")
        adapted.load_lora_adapter(Path("run/export/diffusers"), prefix="unet", use_safetensors=True)
        pictures = []
        for policy.generator.network in (adapted, merged):
            pictures += policy.pictures(
                fixed_requests([policy.generator.prepare(PROMPTS[0])]), policy.rollout
            )
    else:
        pipelines = stock_pipeline(folder), stock_pipeline(folder, **{component: merged})
        assert (stock_picture(name, pipelines[0], request, shape, 2) - ours).abs().max() > 0.01
        pipelines[0].load_lora_weights("run/export/diffusers")
        pictures = [stock_picture(name, pipeline, request, shape, 2) for pipeline in pipelines]
    torch.testing.assert_close(pictures, [ours, ours], atol=0.51 / 255, rtol=0)


@pytest.mark.parametrize("fault", ["lacks", "has unused"])
@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("qwen", "transformer"),
        ("flux", "text_encoder_2"),
        ("sd3", "vae"),
        ("sd15", "unet"),
        ("anytext", "controlnet"),
    ],
)
def test_a_missing_or_unused_tensor_is_an_error(name, part, fault, model_folder, tmp_path):
    folder = shutil.copytree(model_folder(name), tmp_path / name)
    (path,) = (folder / part).glob("*.safetensors")
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    if fault == "lacks":
        del tensors[min(tensors)]
    else:
        tensors["stray.weight"] = torch.zeros(1)
    save_file(tensors, path, {"format": "pt"})
    with pytest.raises(InputError, match=f"{fault} tensors, 1 in all"):
        load_policy(PROMPTS, *random_models.settings(name, folder))


def test_a_lora_target_that_matches_no_layer_is_an_error(model_folder):
    settings = random_models.settings("qwen", model_folder("qwen"))
    with pytest.raises(InputError, match=r"img_mlp\.net\.2\.proj match no layer"):
        load_policy(PROMPTS, *settings, "lora.targets=[to_q,img_mlp.net.2.proj]")


def test_text_encoders_go_once_prompts_are_cached(model_folder, monkeypatch):
    encoders, load_encoder = [], LatentGenerator.load_encoder

    def watched(generator):
        pipeline = load_encoder(generator)
        encoders.append(weakref.ref(pipeline.text_encoder))
        return pipeline

    monkeypatch.setattr(LatentGenerator, "load_encoder", watched)
    settings = random_models.settings("qwen", model_folder("qwen"))
    policies = [load_policy(PROMPTS, *settings) for _ in range(2)]
    assert len(policies) == 2 and [encoder() for encoder in encoders] == [None]


@pytest.mark.parametrize("preset", gpu_check.PRESETS)
def test_each_preset_takes_a_step(preset, tmp_path):
    metrics = gpu_check.check(preset, tmp_path, small=True)
    assert metrics["update/samples"] > 0 and metrics["update/non_finite"] == 0


@pytest.mark.parametrize("name", random_models.TARGETS)
def test_bf16_runs_without_autocast_and_stays_near_fp32(name, model_folder):
    velocities = []
    for dtype in (torch.float32, torch.bfloat16):
        generator = load_generator(name, model_folder(name), dtype=dtype)
        latents = random_models.named_tensor("latents", (2, *generator.latent_shape()))
        conditions = generator.encode(list(map(generator.prepare, PROMPTS)))
        sigma = torch.tensor([0.5, 0.25])  # exact in bf16
        velocities.append(generator.predict(latents, sigma, conditions, 1))
        assert generator.decode(latents).isfinite().all()
    assert (velocities[1] - velocities[0]).norm() < 0.1 * velocities[0].norm()


@pytest.mark.parametrize(
    ("preset", "name", "model"),
    [
        ("z-image", "z_image", {}),
        ("z-image-turbo", "z_image", {}),
        ("flux2", "flux2", {}),
        ("klein-base", "klein", {}),
        ("klein", "klein", {"is_distilled": True}),
        ("qwen-2512", "qwen", {}),
        ("qwen-2.1", "qwen21", {}),
        ("qwen-2.1-turbo", "qwen21", {"sample_sigmas": TURBO_LEVELS}),
        ("sdxl", "sdxl", {}),
    ],
)
def test_a_presets_settings_suit_its_model(preset, name, model, model_folder):
    config = load_config(PolicyConfig, [preset], "poca")
    assert config.generator["_target_"] == random_models.TARGETS[name]
    build(config.generator, "generator")
    generator, rollout = load_generator(name, model_folder(name, **model)), config.rollout
    euler_pictures(generator, fixed_requests(PROMPTS[:1]), rollout.guidance, rollout.steps)
    generator.schedule(config.evaluation.steps)
    levels, sampler = generator.schedule(rollout.steps), build(config.sampler, "sampler")
    for index in rollout.window:
        kept, fresh = sampler.noise_shares(*levels[index : index + 2].tolist(), levels)
        assert kept > 0 and fresh > 0


def test_distilled_models_keep_their_own_steps_and_guidance(model_folder):
    folder, requests = model_folder("qwen21", sample_sigmas=TURBO_LEVELS), fixed_requests(PROMPTS)
    turbo = load_generator("qwen21", folder)
    stock = stock_picture("qwen21", stock_pipeline(folder), requests[0], turbo.latent_shape(), 1)
    torch.testing.assert_close(euler_pictures(turbo, requests, 1, 8)[0], stock, atol=5e-5, rtol=0)
    with pytest.raises(InputError, match="distilled to 8 steps"):
        turbo.schedule(10)
    klein = load_generator("klein", model_folder("klein", is_distilled=True))
    with pytest.raises(InputError, match="takes no guidance"):
        euler_pictures(klein, requests, 4)


@pytest.mark.parametrize(
    ("name", "prompt", "message"),
    [
        ("qwen21", Prompt("a", width=48, height=32), "multiple of 32"),
        ("sdxl", Prompt("a", width=8192, height=32), "up to 4096"),
        ("flux2", Prompt("a", negative_prompt="blurred"), "takes no negative_prompt"),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_loading(name, prompt, message):
    with pytest.raises(InputError, match=message):
        build({"_target_": random_models.TARGETS[name]}, "generator").prepare(prompt)


def test_the_manuals_generator_equals_the_stock_pipeline(model_folder, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/extending.md").read_text("utf-8")
    code = page.split("## A generator")[1].split("```")[1].removeprefix("python")
    Path("from_the_manual.py").write_text(code, "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    folder, (request,) = model_folder("sd3"), fixed_requests([Prompt("a", width=32, height=16)])
    mine = load_generator("sd3", folder, [request.prompt], _target_="from_the_manual.Mine")
    view = mine.sized(32, 16)
    stock = stock_picture("sd3", stock_pipeline(folder), request, view.latent_shape(), 4)
    torch.testing.assert_close(euler_pictures(view, [request], 4)[0], stock, atol=5e-5, rtol=0)


def test_a_generator_that_knows_only_squares_draws_them_at_any_size(model_folder, monkeypatch):
    generator = load_generator("sd3", model_folder("sd3"))
    monkeypatch.setattr(type(generator), "latent_shape", lambda g: (4, g.size // 2, g.latent_side))
    requests = fixed_requests(PROMPTS)
    assert euler_pictures(generator.sized(32, 32), requests, 1).shape[2:] == (32, 32)
    with pytest.raises(InputError, match="cannot draw 32×16"):
        euler_pictures(generator.sized(32, 16), requests, 1)


def test_anytext_draws_any_shape_with_or_without_text(model_folder):
    prompts = [replace(prompt, width=128, height=64) for prompt in (PROMPTS[0], Prompt("a lake"))]
    view = load_generator("anytext", model_folder("anytext"), prompts).sized(128, 64)
    sign, lake = prepared = list(map(view.prepare, prompts))
    assert torch.tensor(sign.polygons[0]).float().mean(0).tolist() == [64, 32] and not lake.polygons
    assert euler_pictures(view, fixed_requests(prepared), 2).shape == (2, 3, 64, 128)
