"""Finds each ideograph in a line, so that the reader can look at one glyph at a time."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEIGHT, STRIDE = 32, 4  # pixels of a strip, and of a column of predictions
GAP = 16  # blank pixels before and after a line
WIDTH_STEP = 64  # a CPU compiles kernels for each new width
MIN_SCORE = 0.35
LOOSE_BELOW = 0.85  # of a crop's height, taken up by its glyphs and a small margin
MAX_OVERLAP = 0.4  # of the narrower box


def _unit(before: int, after: int, stride: int | tuple[int, int] = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU()]


class Locator(nn.Module):
    """For each column: is an ideograph's centre here, and where are its four sides?"""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_unit(3, 16, 2), *_unit(16, 32, 2), *_unit(32, 32), *_unit(32, 48, (2, 1))
        )
        self.columns = nn.Conv2d(48, width, (HEIGHT // 8, 1))
        self.context = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, (1, 3), padding=(0, reach), dilation=(1, reach)),
                nn.BatchNorm2d(width),
                nn.ReLU(),
            )
            for reach in (1, 2, 4, 8, 1)
        )
        self.head = nn.Conv2d(width, 5, 1)

    def forward(self, strips: Tensor) -> Tensor:
        """[N, 3, HEIGHT, W] to [N, 5, W / STRIDE]: a logit, then sides as in `column_targets`."""
        columns = self.columns(self.features(strips))
        for layer in self.context:
            columns = columns + layer(columns)
        return self.head(columns).squeeze(2).float()

    def loss(self, strips: Tensor, targets: Tensor) -> Tensor:
        predicted, heat = self(strips), targets[:, 0]
        centres = F.binary_cross_entropy_with_logits(predicted[:, 0], heat)
        errors = (predicted[:, 1:] - targets[:, 1:]).abs().mean(1)
        return centres + (errors * heat).sum() / heat.sum().clamp(min=1)

    def locate(self, line: np.ndarray) -> np.ndarray:
        """Boxes [N, 4] of the ideographs in a lying line [H, W, 3], from left to right."""
        boxes = self._locate(line)
        if len(boxes):  # a detector's crop of a short line can be half margin: look again, closer
            top, bottom = boxes[:, 1].min(), boxes[:, 3].max()
            margin = (bottom - top) / 10
            top, bottom = max(round(top - margin), 0), min(round(bottom + margin), len(line))
            if 0.3 < (bottom - top) / len(line) < LOOSE_BELOW:
                return self._locate(line[top:bottom]) + np.array([0, top, 0, top])
        return boxes

    def _locate(self, line: np.ndarray) -> np.ndarray:
        strip, scale = to_strip(line)
        device = self.head.weight.device
        padded = F.pad(torch.from_numpy(strip), (0, -strip.shape[-1] % WIDTH_STEP))
        predicted = self(padded[None].to(device))[0, :, : strip.shape[-1] // STRIDE].cpu()
        scores = predicted[0].sigmoid().numpy()
        boxes = predicted[1:].numpy().T * (HEIGHT / 2) + _anchors(len(scores))
        kept: list[int] = []
        taken = np.zeros(len(scores), bool)
        for column in np.argsort(-scores, kind="stable")[: (scores > MIN_SCORE).sum()]:
            if not taken[column]:
                kept.append(column)
                (x0, _, x1, _), starts, ends = boxes[column], boxes[:, 0], boxes[:, 2]
                shared = np.minimum(x1, ends) - np.maximum(x0, starts)
                taken |= shared > MAX_OVERLAP * np.minimum(x1 - x0, ends - starts)
        return (boxes[sorted(kept)] - (GAP, 0, GAP, 0)) / scale


def to_strip(line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The locator's input [3, HEIGHT, W], and the factors [4] that took boxes there."""
    height, width, _ = line.shape
    new_width = max(round(width * HEIGHT / height / STRIDE), 1) * STRIDE
    method = cv2.INTER_AREA if height > HEIGHT else cv2.INTER_LINEAR
    strip = cv2.resize(line, (new_width, HEIGHT), interpolation=method)
    mean, spread = cv2.meanStdDev(strip)
    padded = np.zeros((3, HEIGHT, new_width + 2 * GAP), np.float32)
    padded[..., GAP:-GAP] = (strip.transpose(2, 0, 1) - mean[..., None]) / (spread.mean() + 4)
    return padded, np.tile([new_width / width, HEIGHT / height], 2)


def column_targets(boxes: np.ndarray, scale: np.ndarray, width: int) -> np.ndarray:
    """[5, width / STRIDE]: nearness to a centre, and that glyph's offsets from `_anchors`."""
    anchors = _anchors(width // STRIDE)
    if not len(boxes):
        return np.zeros((5, len(anchors)), np.float32)
    boxes = boxes * scale + (GAP, 0, GAP, 0)
    centres, widths = (boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 2] - boxes[:, 0]
    distances = np.abs((anchors[:, :1] + anchors[:, 2:3]) / 2 - centres) / widths
    heat = (2 - 6 * distances.min(1)).clip(0, 1)  # 1 in the middle third, 0 in the outer sixths
    offsets = (boxes[distances.argmin(1)] - anchors) / (HEIGHT / 2)
    return np.vstack([heat, offsets.T]).astype(np.float32)


def _anchors(columns: int) -> np.ndarray:
    """A typical glyph's box around each column."""
    x = (np.arange(columns)[:, None] + 0.5) * STRIDE
    return x * (1, 0, 1, 0) + (-12, 4, 12, HEIGHT - 4)
