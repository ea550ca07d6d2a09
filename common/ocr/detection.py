"""Finding lines cheaply: a glance, and a close look where that is unsure."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor

from common.batches import batched
from common.ocr.bands import Band, find_bands

# A close look is at RapidOCR's scale, but enlarges less.
CLOSE_SIDE, MAX_ZOOM, MAX_PIXELS, MAX_SIDE = 736, 3, 2000**2, 8192
GLANCE, LEAST_GLANCE_SIDE, MAX_GLANCE_ZOOM = 0.5, 304, 1.5
AFAR = 0.5  # of a glance; large and widely spaced glyphs come together only then
THINNEST_GLANCED, FAINT = 13, 0.03  # pixels of the map, and its value
STRIP_MARGIN = 20  # pixels of a glance's map
SIDE_STEP, BORDER = 32, 8  # the detector needs multiples of the one, and misses text at the edge
PIXELS_PER_BATCH = 2**23  # on an accelerator
Look = Literal["quick", "far", "close"]


def close_scale(picture: np.ndarray) -> float:
    height, width, _ = picture.shape
    wanted = min(max(1, CLOSE_SIDE / min(height, width)), MAX_ZOOM)
    return min(wanted, math.sqrt(MAX_PIXELS / (height * width)), MAX_SIDE / max(height, width))


def glance_scale(picture: np.ndarray) -> float:
    wanted = min(max(GLANCE, LEAST_GLANCE_SIDE / min(picture.shape[:2])), MAX_GLANCE_ZOOM)
    return min(wanted, close_scale(picture))


class Finder:
    def __init__(self, detector: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._detector, self._device = detector, device

    def __call__(self, pictures: Sequence[np.ndarray], look: Look) -> list[list[Band]]:
        if look == "quick":
            return self._quickly(pictures)
        scales = [close_scale(p) if look == "close" else AFAR * glance_scale(p) for p in pictures]
        return [bands for bands, _ in self._look(pictures, scales)]

    def _quickly(self, pictures: Sequence[np.ndarray]) -> list[list[Band]]:
        scales = list(map(glance_scale, pictures))
        found, strips = [], []
        for number, (bands, textness) in enumerate(self._look(pictures, scales)):
            found.append([b for b in bands if b.thickness * scales[number] >= THINNEST_GLANCED])
            rows = _doubtful_rows(textness, found[-1], scales[number])
            strips += [(number, top, bottom) for top, bottom in rows]
        parts = [pictures[number][top:bottom] for number, top, bottom in strips]
        looks = self._look(parts, [close_scale(pictures[number]) for number, *_ in strips])
        for (number, top, _), (bands, _) in zip(strips, looks, strict=True):
            moved = [band.moved(1, (0, top)) for band in bands]
            found[number] += [b for b in moved if not any(map(b.overlaps, found[number]))]
        return found

    def _look(
        self, pictures: Sequence[np.ndarray], scales: Sequence[float]
    ) -> list[tuple[list[Band], np.ndarray]]:
        """Each picture's lines, and its map at that scale with BORDER around it."""
        inputs = list(map(_framed, pictures, scales))
        by_size, results = defaultdict(list), {}
        for number, framed in enumerate(inputs):
            by_size[framed.shape[:2]].append(number)
        for size, numbers in by_size.items():
            count = 1 if self._device.type == "cpu" else max(PIXELS_PER_BATCH // math.prod(size), 1)
            for batch in batched(numbers, count):
                maps = self._detector(as_batch([inputs[n] for n in batch], self._device))
                for number, textness in zip(batch, maps[:, 0].cpu().numpy(), strict=True):
                    back = 1 / scales[number]
                    bands = [b.moved(back, (-BORDER * back,) * 2) for b in find_bands(textness)]
                    results[number] = bands, textness
        return [results[number] for number in range(len(inputs))]


def as_batch(pictures: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """[N, 3, H, W] in [0, 1]."""
    return torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2).contiguous() / 255


def _framed(picture: np.ndarray, scale: float) -> np.ndarray:
    width, height = (max(round(side * scale), 1) for side in picture.shape[1::-1])
    method = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
    picture = cv2.resize(picture, (width, height), interpolation=method)
    ground = np.median(np.vstack([picture[0], picture[-1], picture[:, 0], picture[:, -1]]), axis=0)
    below, right = (BORDER + -(side + 2 * BORDER) % SIDE_STEP for side in (height, width))
    return cv2.copyMakeBorder(
        picture, BORDER, below, BORDER, right, cv2.BORDER_CONSTANT, value=ground.tolist()
    )


def _doubtful_rows(textness: np.ndarray, sure: Sequence[Band], scale: float) -> list[list[int]]:
    """The top and bottom of each strip of the picture that may hold more than the `sure` lines."""
    faint = (textness > FAINT).astype(np.uint8)
    for band in sure:
        cv2.fillPoly(faint, [(band.outline * scale + BORDER).round().astype(np.int32)], 0)
    rows = np.convolve(faint.any(1), np.ones(2 * STRIP_MARGIN + 1))[STRIP_MARGIN + BORDER :]
    rows = rows[: len(faint) - 2 * BORDER] > 0
    edges = np.flatnonzero(np.diff(rows, prepend=False, append=False))
    return (edges / scale).round().astype(int).reshape(-1, 2).tolist()
