"""The embedded generator's network: a two-level convolutional U-Net on 4×4 pixel patches."""

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.loaders import PeftAdapterMixin
from torch import Tensor, nn
from torch.nn import functional as F

from common.io.files import FORMAT
from poca.generators.signs.style import STYLE_ROWS

PATCH = 4
EDGE_REACH = 16  # pixels; beyond it positions look alike, so any picture size works


class Block(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.conv_in = nn.Conv2d(width, width, 3, padding=1)
        self.modulation = nn.Linear(context_width, 2 * width)
        self.conv_out = nn.Conv2d(width, width, 3, padding=1)
        nn.init.zeros_(self.conv_out.weight)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.modulation(context)[..., None, None].chunk(2, dim=1)
        hidden = torch.addcmul(shift, self.conv_in(features), 1 + scale)
        return features + self.conv_out(F.silu(hidden))


class SignNetwork(ModelMixin, ConfigMixin, PeftAdapterMixin):
    """Predicts the clean picture from a noisy one, a coarse glyph hint and a style."""

    _no_split_modules = ("Block",)

    @register_to_config
    def __init__(self, width: int = 64, inner_blocks: int = 3, format: int = FORMAT) -> None:
        super().__init__()
        wide = 2 * width
        self.style_embedding = nn.EmbeddingBag(STYLE_ROWS, wide, mode="mean")
        self.level_embedding = nn.Linear(16, wide)
        self.context = nn.Sequential(nn.SiLU(), nn.Linear(wide, wide), nn.SiLU())
        self.patch_in = nn.Conv2d(6, width, PATCH, stride=PATCH)
        self.outer_in = Block(width, wide)
        self.down = nn.Conv2d(width, wide, 2, stride=2)
        self.overview = nn.Linear(wide, wide)
        self.inner = nn.ModuleList(Block(wide, wide) for _ in range(inner_blocks))
        self.up = nn.Conv2d(wide, 4 * width, 1)
        self.outer_out = nn.ModuleList(Block(width, wide) for _ in range(2))
        self.patch_out = nn.Conv2d(width, 3 * PATCH**2, 3, padding=1)

    def forward(
        self, noisy: Tensor, sigma: Tensor, hint: Tensor, hint_resolution: Tensor, style: Tensor
    ) -> Tensor:
        """noisy [N, 3, H, W], sigma and hint_resolution [N], hint [N, 1, H, W], style [N, 3]."""
        levels = torch.stack([sigma, 5 / hint_resolution], dim=1)
        angles = (levels[..., None] * 1.5 * 2 ** torch.arange(4, device=sigma.device)).flatten(1)
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)
        context = self.context(self.style_embedding(style) + self.level_embedding(waves))

        inputs = torch.cat([noisy, 4 * hint, _edge_nearness(noisy)], dim=1)
        outer = self.patch_in(inputs.contiguous(memory_format=torch.channels_last))
        outer = self.outer_in(outer, context)
        inner = self.down(outer)
        # A mean over the picture keeps colour and light the same from edge to edge.
        context = context + self.overview(inner.mean((2, 3)))
        for block in self.inner:
            inner = block(inner, context)
        outer = outer + F.pixel_shuffle(self.up(inner), 2)
        for block in self.outer_out:
            outer = block(outer, context)
        return F.pixel_shuffle(self.patch_out(outer), PATCH)


def _edge_nearness(pictures: Tensor) -> Tensor:
    """[N, 2, H, W]: from -2 at the top or left edge, through 0 inside, to 2 at the other."""
    count, _, height, width = pictures.shape

    def ramp(length: int) -> Tensor:
        near = (1 - torch.arange(length, device=pictures.device) / EDGE_REACH).clamp(min=0)
        return 2 * (near.flip(0) - near)

    return torch.stack(torch.meshgrid(ramp(height), ramp(width), indexing="ij")).expand(
        count, -1, -1, -1
    )


def shifted(levels: Tensor) -> Tensor:
    """Crowd uniform levels towards high noise, where the strokes are decided."""
    return 3 * levels / (1 + 2 * levels)
