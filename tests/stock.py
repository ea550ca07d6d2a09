"""Pictures from our generators and from stock diffusers, to compare."""

from itertools import pairwise
from pathlib import Path

import random_models
import torch
from diffusers import DiffusionPipeline

from common.config.parts import build
from common.text.prompts import Prompt
from poca.generators import Loading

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


def euler_pictures(generator, requests, guidance, steps=3):
    """By the generator's protocol alone."""
    seeds = (torch.Generator().manual_seed(request.start_seed) for request in requests)
    latents = torch.stack([torch.randn(generator.latent_shape(), generator=seed) for seed in seeds])
    levels, conditions = generator.schedule(steps), generator.encode([r.prompt for r in requests])
    latents *= levels[0].hypot(1 - levels[0])
    for level, after in pairwise(levels):
        sigma = level.expand(len(latents))
        latents = latents + (after - level) * generator.predict(
            latents, sigma, conditions, guidance
        )
    return generator.decode(latents)
