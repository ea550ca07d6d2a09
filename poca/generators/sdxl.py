"""Stable Diffusion XL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.sd15 import StableDiffusion


@dataclass
class StableDiffusionXL(StableDiffusion):
    pipeline: ClassVar[str] = "StableDiffusionXLPipeline"

    path: str = "stabilityai/stable-diffusion-xl-base-1.0"
    size: int = 1024

    def ddim_settings(self) -> dict[str, Any]:
        """These give its Euler scheduler's steps, which end without noise."""
        return {
            "set_alpha_to_one": True,
            "timestep_spacing": self.scheduler.config.timestep_spacing,
        }

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, _, pooled, _ = encoder.encode_prompt(
            prompt.prompt, device=self.loading.device, do_classifier_free_guidance=False
        )
        if not prompt.prompt and self.index.get("force_zeros_for_empty_prompt", True):
            text, pooled = torch.zeros_like(text), torch.zeros_like(pooled)
        return {"text": text, "pooled": pooled}

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        width, height = self.picture_size
        framing = torch.tensor([height, width, 0, 0, height, width], dtype=self.loading.dtype)
        return super().encode(prompts) | {"framing": framing.repeat(len(prompts), 1)}  # uncropped

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        added = {"text_embeds": conditions["pooled"], "time_ids": conditions["framing"]}
        inputs = latents, self.timestep(sigma), conditions["text"]
        return self.network(*inputs, added_cond_kwargs=added, return_dict=False)[0]
