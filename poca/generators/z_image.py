"""Z-Image and Z-Image-Turbo."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.latent import ATTENTION
from poca.generators.packed import UnpaddedGenerator


@dataclass
class ZImage(UnpaddedGenerator):
    pipeline: ClassVar[str] = "ZImagePipeline"

    path: str = "Tongyi-MAI/Z-Image"
    max_tokens: int = 512

    def lora_targets(self) -> list[str]:
        return ATTENTION

    def latent_shape(self) -> tuple[int, ...]:
        return self.network.config.in_channels, *self.latent_size  # the network cuts the patches

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        (text,), _ = encoder.encode_prompt(
            prompt.prompt, self.loading.device, False, max_sequence_length=self.max_tokens
        )
        return self.text_conditions(text[None])

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        """Its time runs from noise to picture, and so does its velocity."""
        rows = zip(conditions["text"], self.lengths(conditions), strict=True)
        texts = [text[:length] for text, length in rows]
        frames = self.network(list(latents[:, :, None]), 1 - sigma, texts, return_dict=False)[0]
        return -torch.stack(frames)[:, :, 0]

    def guide(self, positive: Tensor, negative: Tensor, guidance: float) -> Tensor:
        """Its pipeline counts from the positive prediction, and the model card's scales with it."""
        return super().guide(positive, negative, guidance + 1)
