"""Stable Diffusion 1.5, seen as a flow.

Its latent √a·picture + √(1 − a)·noise, divided by √a + √(1 − a), is a flow's latent at the level
σ = √(1 − a) / (√a + √(1 − a)). There the Euler step is exactly DDIM, and every sampler applies.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from common.errors import require
from common.text.prompts import Prompt
from poca.generators import Conditions, Loading
from poca.generators.latent import ATTENTION, LatentGenerator


@dataclass
class StableDiffusion(LatentGenerator):
    pipeline: ClassVar[str] = "StableDiffusionPipeline"
    component: ClassVar[str] = "unet"
    size_step: ClassVar[int] = 8

    path: str = "stable-diffusion-v1-5/stable-diffusion-v1-5"

    def lora_targets(self) -> list[str]:
        return ATTENTION

    def latent_shape(self) -> tuple[int, ...]:
        return self.network.config.in_channels, *self.latent_size

    def load(self, loading: Loading) -> Any:
        from diffusers import DDIMScheduler

        network = super().load(loading)
        self._ddim = ddim = DDIMScheduler.from_config(self.scheduler.config, **self.ddim_settings())
        require(ddim.config.prediction_type == "epsilon", f"{self.path} does not predict noise")
        require(not self.vae.config.latents_mean, f"{self.path} has latents of another scale")
        kept = torch.cat([ddim.alphas_cumprod, ddim.final_alpha_cumprod[None]])
        self._levels = (1 - kept).sqrt() / (kept.sqrt() + (1 - kept).sqrt())  # by timestep
        self._levels_on_device = self._levels[:-1].to(loading.device)
        return network

    def ddim_settings(self) -> dict[str, Any]:
        """Those that differ from the checkpoint's scheduler."""
        return {"timestep_spacing": "leading"}

    def schedule(self, steps: int) -> Tensor:
        self._ddim.set_timesteps(steps)
        return self._levels[[*self._ddim.timesteps.tolist(), -1]]

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        return {"text": encoder.encode_prompt(prompt.prompt, self.loading.device, 1, False)[0]}

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        levels = sigma[:, None, None, None]
        noise = super().predict(latents / levels.hypot(1 - levels), sigma, conditions, guidance)
        return (noise - latents) / (1 - levels)

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        return self.network(latents, self.timestep(sigma), conditions["text"], return_dict=False)[0]

    def timestep(self, sigma: Tensor) -> Tensor:
        return (self._levels_on_device - sigma[:, None]).abs().argmin(1)

    def run_vae(self, latents: Tensor) -> Tensor:
        last = self._levels[-1]
        return super().run_vae(latents / float(last.hypot(1 - last)))
