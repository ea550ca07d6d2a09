"""Qwen-Image 2.1 and its Turbo."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

import torch
from torch import Tensor

from common.errors import require
from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.latent import ATTENTION
from poca.generators.packed import UnpaddedGenerator
from poca.generators.qwen_image import decode_frame


@dataclass
class QwenImage21(UnpaddedGenerator):
    pipeline: ClassVar[str] = "QwenImage21Pipeline"
    size_step: ClassVar[int] = 32

    path: str = "Qwen/Qwen-Image-2.1"

    @property
    def grid(self) -> tuple[int, int]:
        width, height = self.picture_size
        return height // 16, width // 16  # a patch is one cell of the latent

    def lora_targets(self) -> list[str]:
        return ATTENTION

    def unshifted(self, steps: int) -> list[float]:
        levels = self.index.get("sample_sigmas") or super().unshifted(steps)
        require(
            len(levels) == steps,
            f"{self.path} is distilled to {len(levels)} steps, not {steps}: start from the preset "
            "qwen-2.1-turbo, or set rollout.steps and evaluation.steps",
        )
        return levels

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, *_ = encoder.encode_prompt(prompt.prompt, device=self.loading.device)
        return self.text_conditions(text)

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        """A pass for each length: the picture's position follows the text's, padding and all."""
        velocities, start, patches = [], 0, latents.shape[1]
        for length, run in groupby(self.lengths(conditions)):
            rows = slice(start, start := start + len(list(run)))
            slots = torch.arange(length + patches // 4, device=latents.device)  # of four patches
            (tokens,) = self.network(
                latents[rows],
                conditions["text"][rows, :length],
                self.timestep(sigma[rows]),
                img_shapes=[[(1, *self.grid)]],
                img_mask=(slots >= length)[None],
                return_dict=False,
            )
            velocities.append(tokens[:, -patches:])
        return torch.cat(velocities)

    def run_vae(self, latents: Tensor) -> Tensor:
        """It draws RGBA. Rewards see that on white."""
        picture = decode_frame(self.vae, latents.mT.unflatten(2, self.grid)).float()
        return 1 + (picture[:, :3] - 1) * (picture[:, 3:] + 1) / 2
