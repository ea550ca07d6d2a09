"""Cutting what the reader sees out of a line. Training and inspection share this."""

import cv2
import numpy as np
import torch
from torch import Tensor

from common.ocr.pictures import lying

HEIGHT = 32  # of a whole line's window
MARGIN = 0.08  # around a glyph's box, as a share of its size


def glyph_windows(picture: np.ndarray, boxes: np.ndarray, side: int) -> np.ndarray:
    """Boxes [N, 4] of an upright picture to windows [N, 1, side, side]."""
    windows = np.empty((len(boxes), side, side, 3), np.uint8)
    for window, box in zip(windows, boxes, strict=True):
        step = (box[2:] - box[:2]) * (1 + 2 * MARGIN) / side
        corner = (box[:2] + box[2:]) / 2 - step * (side - 1) / 2 - 0.5
        to_picture = np.column_stack([np.diag(step), corner])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(picture, to_picture, (side, side), window, flags, cv2.BORDER_REPLICATE)
    return _ink_channel(windows)


def line_window(picture: np.ndarray, width: int, vertical: bool) -> np.ndarray:
    """A whole line as one window [1, 1, HEIGHT, width]. A column is laid down first."""
    picture = lying(picture) if vertical else picture
    return _ink_channel(cv2.resize(picture, (width, HEIGHT), interpolation=cv2.INTER_AREA)[None])


def _ink_channel(windows: np.ndarray) -> np.ndarray:
    with torch.autocast("cpu", enabled=False):  # a training step draws its batch under it
        return ink_channel(torch.from_numpy(windows).float()).numpy()


def ink_channel(windows: Tensor) -> Tensor:
    """[N, H, W, 3] in [0, 255], projected on the colour axis of most variance: [N, 1, H, W].

    The middle comes out brighter than the rim. The network then spends nothing on colours, and red
    on equally bright green stays visible.
    """
    pixels = (windows - windows.mean((1, 2), keepdim=True)).flatten(1, 2)
    axes = torch.linalg.eigh(pixels.detach().mT @ pixels.detach())[1][..., -1:]
    ink = (pixels @ axes).view(len(windows), 1, *windows.shape[1:3])
    polarity = torch.where(ink[..., 3:-3, 3:-3].sum((1, 2, 3), keepdim=True) < 0, -1, 1)
    return ink * polarity / ((ink.square().mean((1, 2, 3), keepdim=True) + 1e-6).sqrt() + 4)
