"""Stable Diffusion 3 and 3.5."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.latent import JOINT_ATTENTION, LatentGenerator


@dataclass
class StableDiffusion3(LatentGenerator):
    pipeline: ClassVar[str] = "StableDiffusion3Pipeline"

    path: str = "stabilityai/stable-diffusion-3.5-medium"

    def lora_targets(self) -> list[str]:
        return JOINT_ATTENTION

    def latent_shape(self) -> tuple[int, ...]:
        return self.network.config.in_channels, *self.latent_size

    def schedule(self, steps: int) -> Tensor:
        self.scheduler.set_timesteps(steps)
        return self.scheduler.sigmas.clone()

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, _, pooled, _ = encoder.encode_prompt(
            prompt.prompt, None, None, self.loading.device, do_classifier_free_guidance=False
        )
        return {"text": text, "pooled": pooled}

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        text, pooled = conditions["text"], conditions["pooled"]
        return self.network(latents, text, pooled, 1000 * sigma, return_dict=False)[0]
