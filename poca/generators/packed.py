"""What FLUX.1 and Qwen-Image share: latents packed in 2×2 patches, and a size-dependent shift."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from poca.generators.latent import LatentGenerator


@dataclass
class PackedGenerator(LatentGenerator):
    @property
    def grid(self) -> int:
        """Patches along one side."""
        return self.latent_side // 2

    def latent_shape(self) -> tuple[int, ...]:
        return self.grid**2, self.network.config.in_channels

    def unpack(self, latents: Tensor) -> Tensor:
        """[N, grid², 4C] to [N, C, 2·grid, 2·grid]."""
        return F.pixel_shuffle(latents.mT.unflatten(2, (self.grid, self.grid)), 2)

    def schedule(self, steps: int) -> Tensor:
        config = self.scheduler.config
        lengths = config.base_image_seq_len, config.max_image_seq_len
        slope = (config.max_shift - config.base_shift) / (lengths[1] - lengths[0])
        shift = config.base_shift + slope * (self.grid**2 - lengths[0])
        self.scheduler.set_timesteps(sigmas=np.linspace(1, 1 / steps, steps), mu=shift)
        return self.scheduler.sigmas.clone()

    def timestep(self, sigma: Tensor) -> Tensor:
        """Rounded as the stock pipelines round it."""
        return (1000 * sigma).to(self.loading.dtype) / 1000
