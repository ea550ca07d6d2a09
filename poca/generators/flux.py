"""FLUX.1. Guidance is an input of its network, so there is no negative pass."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from common.errors import require
from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.latent import JOINT_ATTENTION
from poca.generators.packed import PackedGenerator


@dataclass
class Flux(PackedGenerator):
    pipeline: ClassVar[str] = "FluxPipeline"

    path: str = "black-forest-labs/FLUX.1-dev"
    max_tokens: int = 512

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.negative_prompt, "FLUX.1 takes no negative_prompt")

    def prepare(self, prompt: Prompt) -> Prompt:
        require(not prompt.negative_prompt, "FLUX.1 takes no negative_prompt")
        return super().prepare(prompt)

    def lora_targets(self) -> list[str]:
        return JOINT_ATTENTION

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, pooled, _ = encoder.encode_prompt(
            prompt.prompt, device=self.loading.device, max_sequence_length=self.max_tokens
        )
        return {"text": text, "pooled": pooled}

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        places = [torch.arange(count, device=latents.device).float() for count in (1, *self.grid)]
        takes_guidance = self.network.config.guidance_embeds  # [schnell] does not
        return self.network(
            latents.to(self.loading.dtype),
            encoder_hidden_states=conditions["text"],
            pooled_projections=conditions["pooled"],
            timestep=self.timestep(sigma),
            img_ids=torch.cartesian_prod(*places),
            txt_ids=places[0].new_zeros(conditions["text"].shape[1], 3),
            guidance=torch.full_like(sigma, guidance) if takes_guidance else None,
            return_dict=False,
        )[0]

    def run_vae(self, latents: Tensor) -> Tensor:
        return super().run_vae(self.unpack(latents))
