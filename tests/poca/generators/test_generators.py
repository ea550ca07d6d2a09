"""The real generators, on small random models, against stock diffusers."""

import json
import shutil
import weakref
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gpu_check
import pytest
import random_models
import torch
from diffusers import DiffusionPipeline
from helpers import TINY, load_policy, run, write_prompts
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import to_tensor

from common.config.parts import build
from common.errors import InputError
from common.text.prompts import Prompt
from poca.generators import Loading
from poca.generators.latent import LatentGenerator
from poca.training.evaluation import fixed_requests

STOCK = [name for name in random_models.TARGETS if name != "anytext"]
PROMPTS = [Prompt("a sign: “Hi”", ("Hi",)), Prompt("a much longer prompt with “你好”", ("你好",))]


def load_generator(name, folder, prompts=PROMPTS, dtype=torch.float32, **settings):
    given = dict(
        x.removeprefix("generator.").split("=") for x in random_models.settings(name, folder)
    )
    generator = build(given | settings, "generator")
    prepared = list(map(generator.prepare, prompts))
    generator.load(Loading(prepared, Path("cache"), torch.device("cpu"), dtype))
    return generator


def stock_pipeline(folder, **parts):
    pipeline = DiffusionPipeline.from_pretrained(folder, **parts)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def stock_picture(name, pipeline, request, shape, guidance):
    prompt, side = request.prompt, random_models.SIZES[name]
    options = {"guidance_scale": guidance, "negative_prompt": prompt.negative_prompt}
    if name.startswith("qwen"):
        negative = prompt.negative_prompt or "" if guidance > 1 else None
        options = {"true_cfg_scale": guidance, "negative_prompt": negative}
    elif name in ("flux", "flux2", "klein"):
        options = {"guidance_scale": guidance, "max_sequence_length": 16 if name == "flux" else 48}
        if prompt.negative_prompt:
            options["negative_prompt_embeds"] = pipeline.encode_prompt(
                prompt.negative_prompt, max_sequence_length=48
            )[0]
    elif name == "z_image":
        options |= {"guidance_scale": guidance if guidance > 1 else 0, "max_sequence_length": 48}
    options["width"], options["height"] = prompt.size or (side, side)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(request.start_seed))
    picture = pipeline(
        prompt=prompt.prompt,
        latents=noise[None],
        num_inference_steps=3,
        output_type="pt",
        **options,
    ).images[0]
    return picture[:3] * picture[3] + 1 - picture[3] if len(picture) == 4 else picture


def euler_pictures(generator, requests, guidance):
    """By the generator's protocol alone."""
    seeds = (torch.Generator().manual_seed(request.start_seed) for request in requests)
    latents = torch.stack([torch.randn(generator.latent_shape(), generator=seed) for seed in seeds])
    levels, conditions = generator.schedule(3), generator.encode([r.prompt for r in requests])
    latents *= levels[0].hypot(1 - levels[0])
    for level, after in pairwise(levels):
        sigma = level.expand(len(latents))
        latents = latents + (after - level) * generator.predict(
            latents, sigma, conditions, guidance
        )
    return generator.decode(latents)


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
