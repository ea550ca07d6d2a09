"""PP-OCRv3's recogniser, whose neck gives AnyText its embedding of a line.

Attribute names are those of the published checkpoint.
"""

from collections import OrderedDict

import torch
from timm.layers import Attention, Mlp
from torch import Tensor, nn
from torch.nn import functional as F

FEATURES = 40 * 64
_WIDTHS = (16, 32, 64, 64, 128, 128, 256, 256, 256, 256, 256, 256, 512, 512)
_STRIDES = {3: (2, 1), 5: (2, 1), 11: (2, 1), 12: (1, 2)}


def _chain(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _mobile_unit(
    before: int, after: int, kernel: int, stride: int | tuple[int, int] = 1, groups: int = 1
) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)
    return _chain(_conv=convolution, _batch_norm=nn.BatchNorm2d(after), act=nn.Hardswish())


def _neck_unit(before: int, after: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False)
    return _chain(conv=convolution, norm=nn.BatchNorm2d(after), act=nn.SiLU())


class _Excitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(width, width // 4, 1), nn.Conv2d(width // 4, width, 1)

    def forward(self, grid: Tensor) -> Tensor:
        return grid * F.hardsigmoid(self.conv2(self.conv1(grid.mean((2, 3), keepdim=True)).relu()))


def _mobile_block(number: int) -> nn.Module:
    before, after = _WIDTHS[number : number + 2]
    kernel, stride = 3 if number < 6 else 5, _STRIDES.get(number, 1)
    return _chain(
        _depthwise_conv=_mobile_unit(before, before, kernel, stride, groups=before),
        _se=_Excitation(before) if number >= 11 else nn.Identity(),
        _pointwise_conv=_mobile_unit(before, after, 1),
    )


class _SvtrBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.mixer = nn.LayerNorm(120), Attention(120, num_heads=8, qkv_bias=True)
        self.norm2, self.mlp = nn.LayerNorm(120), Mlp(120, 240, act_layer=nn.SiLU)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.mixer(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


class _Neck(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = _neck_unit(512, 64, 3), _neck_unit(64, 120, 1)
        self.svtr_block = nn.Sequential(_SvtrBlock(), _SvtrBlock())
        self.norm = nn.LayerNorm(120, eps=1e-6)
        self.conv3, self.conv4 = _neck_unit(120, 512, 1), _neck_unit(1024, 64, 3)
        self.conv1x1 = _neck_unit(64, 64, 1)

    def forward(self, grid: Tensor) -> Tensor:
        """[N, 512, 1, 40] to [N, 40, 64]."""
        tokens = self.svtr_block(self.conv2(self.conv1(grid)).squeeze(2).mT)
        mixed = self.conv3(self.norm(tokens).mT.unsqueeze(2))
        return self.conv1x1(self.conv4(torch.cat([grid, mixed], 1))).squeeze(2).mT


class Recognizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = nn.Sequential(*map(_mobile_block, range(13)))
        self.backbone = _chain(
            conv1=_mobile_unit(3, 16, 3, 2), block_list=blocks, pool=nn.AvgPool2d(2)
        )
        self.neck = _chain(encoder=_Neck())
        self.head = _chain(fc=nn.Linear(64, 6625))  # unused, but part of the checkpoint

    def forward(self, lines: Tensor) -> Tensor:
        """Line pictures [N, 80, 512] of 0 or 1 to features [N, FEATURES]."""
        small = F.interpolate(lines[:, None], (48, 308), mode="bilinear", align_corners=True)
        padded = F.pad(2 * small - 1, (0, 12)).expand(-1, 3, -1, -1)
        return self.neck(self.backbone(padded)).flatten(1)
