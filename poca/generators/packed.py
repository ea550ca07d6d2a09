"""What the recent transformers share: latents in 2×2 patches, and a shift that follows the size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.latent import NEGATIVE, LatentGenerator


@dataclass
class PackedGenerator(LatentGenerator):
    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        rows, columns = self.latent_size
        return rows // 2, columns // 2

    def latent_shape(self) -> tuple[int, ...]:
        return math.prod(self.grid), self.network.config.in_channels

    def unpack(self, latents: Tensor) -> Tensor:
        """[N, rows·columns, 4C] to [N, C, 2·rows, 2·columns]."""
        return F.pixel_shuffle(latents.mT.unflatten(2, self.grid), 2)

    def schedule(self, steps: int) -> Tensor:
        self.scheduler.set_timesteps(sigmas=self.unshifted(steps), mu=self.shift(steps))
        return self.scheduler.sigmas.clone()

    def unshifted(self, steps: int) -> list[float]:
        return np.linspace(1, 1 / steps, steps).tolist()

    def shift(self, steps: int) -> float:
        """A scheduler with a fixed shift ignores this."""
        config = self.scheduler.config
        lengths = config.base_image_seq_len, config.max_image_seq_len
        slope = (config.max_shift - config.base_shift) / (lengths[1] - lengths[0])
        return config.base_shift + slope * (math.prod(self.grid) - lengths[0])

    def places(self, *counts: int) -> Tensor:
        """[Π counts, axes]: every position on a lattice, for rotary embeddings."""
        axes = (torch.arange(count, device=self.loading.device).float() for count in counts)
        return torch.cartesian_prod(*axes)

    def timestep(self, sigma: Tensor) -> Tensor:
        """Rounded as the stock pipelines round it."""
        return (1000 * sigma).to(self.loading.dtype) / 1000


@dataclass
class UnpaddedGenerator(PackedGenerator):
    """For encodings that are as long as their prompt. `embed` gives `text_conditions`."""

    def text_conditions(self, text: Tensor) -> Conditions:
        return {"text": text, "mask": torch.ones(text.shape[:2], dtype=torch.bool)}

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        """Padding is cut here, on the host. A mask that hides nothing gets no columns, so that
        `forward` can leave it out, for faster attention, without waiting for the device.
        """
        conditions = super().encode(prompts)
        for text, mask in [("text", "mask"), (NEGATIVE + "text", NEGATIVE + "mask")]:
            lengths = conditions[mask].sum(1).tolist()
            conditions[text] = conditions[text][:, : max(lengths)].contiguous()
            conditions[mask] = conditions[mask][:, : max(lengths) if len(set(lengths)) > 1 else 0]
        return conditions

    def lengths(self, conditions: Conditions) -> list[int]:
        """Each row's tokens. This waits for the device, but only if they differ."""
        text, mask = conditions["text"], conditions["mask"]
        return mask.sum(1).tolist() if mask.numel() else [text.shape[1]] * len(text)

    def forward_both(
        self, latents: Tensor, sigma: Tensor, wanted: Conditions, unwanted: Conditions
    ) -> Sequence[Tensor]:
        """In two passes: one would pad the negative prompt, and need an attention mask."""
        return [self.forward(latents, sigma, conditions) for conditions in (wanted, unwanted)]
