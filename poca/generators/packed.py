"""What FLUX.1 and Qwen-Image share: latents packed in 2×2 patches, and a size-dependent shift."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from poca.generators.latent import LatentGenerator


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
        config = self.scheduler.config
        lengths = config.base_image_seq_len, config.max_image_seq_len
        slope = (config.max_shift - config.base_shift) / (lengths[1] - lengths[0])
        shift = config.base_shift + slope * (math.prod(self.grid) - lengths[0])
        self.scheduler.set_timesteps(sigmas=np.linspace(1, 1 / steps, steps), mu=shift)
        return self.scheduler.sigmas.clone()

    def timestep(self, sigma: Tensor) -> Tensor:
        """Rounded as the stock pipelines round it."""
        return (1000 * sigma).to(self.loading.dtype) / 1000
