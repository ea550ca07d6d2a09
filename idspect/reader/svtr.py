"""The SVTRv2 encoder: grouped convolutions early, self-attention late, no position embedding."""

from collections.abc import Sequence

from torch import Tensor, nn

from idspect.reader.attention import HEAD_WIDTH, SelfAttention, feed_forward


class LocalMixer(nn.Sequential):
    def __init__(self, width: int) -> None:
        heads = width // HEAD_WIDTH
        super().__init__(*(nn.Conv2d(width, width, 3, padding=1, groups=heads) for _ in range(2)))

    def forward(self, grid: Tensor) -> Tensor:
        return super().forward(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class GlobalMixer(SelfAttention):
    def forward(self, grid: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(grid.flatten(1, 2)).view_as(grid)


class Block(nn.Module):
    """Post-norm, on grids [N, H, W, C]."""

    def __init__(self, width: int, local: bool, mlp_ratio: int, drop_path: float) -> None:
        super().__init__()
        self.mixer = LocalMixer(width) if local else GlobalMixer(width)
        self.mlp = feed_forward(width, mlp_ratio, nn.GELU())
        self.mixer_norm, self.mlp_norm = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.drop = nn.Dropout3d(drop_path)  # given four dimensions, it drops whole samples

    def forward(self, grid: Tensor) -> Tensor:
        grid = self.mixer_norm(grid + self.drop(self.mixer(grid)))
        return self.mlp_norm(grid + self.drop(self.mlp(grid)))


class Merge(nn.Module):
    def __init__(self, width: int, next_width: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, next_width, 3, stride, padding=1)
        self.norm = nn.LayerNorm(next_width)

    def forward(self, grid: Tensor) -> Tensor:
        return self.norm(self.conv(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))


class SVTRv2(nn.Module):
    def __init__(
        self,
        widths: Sequence[int],
        depths: Sequence[int],
        local_blocks: int,
        mlp_ratio: int,
        drop_path: float,
    ) -> None:
        super().__init__()
        self.stem = nn.Sequential()
        for before, after in [(1, widths[0] // 2), (widths[0] // 2, widths[0])]:
            convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
            self.stem.extend([convolution, nn.BatchNorm2d(after), nn.GELU()])
        self.layers = nn.Sequential()
        for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            if stage:
                self.layers.append(Merge(widths[stage - 1], width, (stage, 1)))
            for number in range(sum(depths[:stage]), sum(depths[:stage]) + depth):
                drop = drop_path * (number + 1) / sum(depths)
                self.layers.append(Block(width, number < local_blocks, mlp_ratio, drop))

    def forward(self, windows: Tensor) -> Tensor:
        """[N, 1, H, W] to [N, H/8 · W/4, C]."""
        return self.layers(self.stem(windows).permute(0, 2, 3, 1).contiguous()).flatten(1, 2)
