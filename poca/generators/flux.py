"""FLUX.1."""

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
class GuidanceAsInput(PackedGenerator):
    """The scale goes into the network, so there is no negative pass."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_negative(self.negative_prompt)

    def prepare(self, prompt: Prompt) -> Prompt:
        self._refuse_negative(prompt.negative_prompt)
        return super().prepare(prompt)

    def _refuse_negative(self, negative: str | None) -> None:
        require(not negative, f"{self.path} takes no negative_prompt")

    def forward(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: Tensor | None = None
    ) -> Tensor:
        raise NotImplementedError

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        takes_guidance = self.network.config.guidance_embeds  # FLUX.1 [schnell] does not
        scale = torch.full_like(sigma, guidance) if takes_guidance else None
        return self.forward(latents.to(self.loading.dtype), sigma, conditions, scale).float()


@dataclass
class Flux(GuidanceAsInput):
    pipeline: ClassVar[str] = "FluxPipeline"

    path: str = "black-forest-labs/FLUX.1-dev"
    max_tokens: int = 512

    def lora_targets(self) -> list[str]:
        return JOINT_ATTENTION

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, pooled, _ = encoder.encode_prompt(
            prompt.prompt, device=self.loading.device, max_sequence_length=self.max_tokens
        )
        return {"text": text, "pooled": pooled}

    def forward(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: Tensor | None = None
    ) -> Tensor:
        return self.network(
            latents,
            encoder_hidden_states=conditions["text"],
            pooled_projections=conditions["pooled"],
            timestep=self.timestep(sigma),
            img_ids=self.places(1, *self.grid),
            txt_ids=sigma.new_zeros(conditions["text"].shape[1], 3),
            guidance=guidance,
            return_dict=False,
        )[0]

    def run_vae(self, latents: Tensor) -> Tensor:
        return super().run_vae(self.unpack(latents))
