"""FLUX.2 [dev] and [klein]."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional as F

from common.errors import require
from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.flux import GuidanceAsInput
from poca.generators.latent import JOINT_ATTENTION
from poca.generators.packed import PackedGenerator


@dataclass
class _Flux2Family(PackedGenerator):
    max_tokens: int = 512

    def lora_targets(self) -> list[str]:
        # By their whole names: in the other blocks, `to_out` is a list.
        singles = range(self.network.config.num_single_layers)
        outputs = [f"single_transformer_blocks.{number}.attn.to_out" for number in singles]
        return [*JOINT_ATTENTION, "to_qkv_mlp_proj", *outputs]

    def latent_shape(self) -> tuple[int, ...]:
        return self.network.config.in_channels, *self.grid

    def shift(self, steps: int) -> float:
        from diffusers.pipelines.flux2.pipeline_flux2 import compute_empirical_mu

        return compute_empirical_mu(math.prod(self.grid), steps)

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, _ = encoder.encode_prompt(
            prompt.prompt, self.loading.device, max_sequence_length=self.max_tokens
        )
        return {"text": text}

    def forward(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: Tensor | None = None
    ) -> Tensor:
        (patches,) = self.network(
            latents.flatten(2).mT,
            encoder_hidden_states=conditions["text"],
            timestep=self.timestep(sigma),
            img_ids=self.places(1, *self.grid, 1),
            txt_ids=self.places(1, 1, 1, conditions["text"].shape[1]),
            guidance=guidance,
            return_dict=False,
        )
        return patches.mT.unflatten(2, self.grid)

    def run_vae(self, latents: Tensor) -> Tensor:
        std = (self.vae.bn.running_var + self.vae.config.batch_norm_eps).sqrt()
        latents = latents * std[:, None, None] + self.vae.bn.running_mean[:, None, None]
        return self.vae.decode(F.pixel_shuffle(latents, 2).to(self.vae.dtype)).sample


@dataclass
class Flux2(_Flux2Family, GuidanceAsInput):
    pipeline: ClassVar[str] = "Flux2Pipeline"

    path: str = "black-forest-labs/FLUX.2-dev"


@dataclass
class Flux2Klein(_Flux2Family):
    pipeline: ClassVar[str] = "Flux2KleinPipeline"

    path: str = "black-forest-labs/FLUX.2-klein-4B"

    def guide(self, positive: Tensor, negative: Tensor, guidance: float) -> Tensor:
        require(
            not self.index.get("is_distilled"),
            f"{self.path} is distilled and takes no guidance: start from the preset klein",
        )
        return super().guide(positive, negative, guidance)
