"""A glyph's view: OCR's features of its line, sampled across the glyph."""

from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from common.batches import batched
from common.ocr.detection import as_batch
from common.ocr.engine import LINE_HEIGHT, Ocr
from common.ocr.networks import Features
from common.text.fonts import default_face
from idspect.verifier.model import GRIDS

STRIDE = 4  # pixels of a column of features
PRINT_EM = 38
KEPT_REFERENCES = 8192  # 170 MB


def views(features: Features, spans: Tensor) -> Tensor:
    """[N, VIEW_SIZE], from one line's features and each glyph's start and end [N, 2] in pixels."""
    parts = []
    for grid, (_, side) in zip(features[:2], GRIDS, strict=True):
        shares = (torch.arange(side, device=grid.device) + 0.5) / side
        places = torch.lerp(spans[:, :1], spans[:, 1:], shares) / STRIDE - 0.5  # [N, side]
        places = places.clamp(0, grid.shape[2] - 1)
        before, after = (grid[..., way.long()].float() for way in (places.floor(), places.ceil()))
        parts.append(torch.lerp(before, after, places.frac()).permute(2, 1, 3, 0).flatten(1))
    return torch.cat(parts, 1)


class References:
    """The views of characters in Noto Sans, upright or lying as in a column's crop."""

    def __init__(self, ocr: Ocr, kept: int = KEPT_REFERENCES) -> None:
        self._ocr, self._room = ocr, kept
        self._kept: OrderedDict[tuple[str, bool], Tensor] = OrderedDict()
        self._lock = Lock()

    def __call__(self, wanted: Sequence[tuple[str, bool]]) -> Tensor:
        margin = (LINE_HEIGHT - PRINT_EM) / 2
        span = torch.tensor([[margin, LINE_HEIGHT - margin]], device=self._ocr.device)
        with self._lock:  # other threads judge other pictures
            known = {key: self._kept[key] for key in wanted if key in self._kept}
        for batch in batched([key for key in dict.fromkeys(wanted) if key not in known], 32):
            with torch.no_grad():
                pictures = as_batch([_printed(*key) for key in batch], self._ocr.device)
                features = self._ocr.recognizer(pictures)
            for key, *parts in zip(batch, *features, strict=True):
                known[key] = views(Features(*parts), span)[0].half()
        with self._lock:
            for key, view in known.items():
                self._kept[key] = view
                self._kept.move_to_end(key)
            while len(self._kept) > self._room:
                self._kept.popitem(last=False)
        return torch.stack([known[key] for key in wanted])


def _printed(character: str, lying: bool) -> np.ndarray:
    cell, face = Image.new("RGB", (LINE_HEIGHT,) * 2, "white"), default_face()
    if character in face.characters:
        ImageDraw.Draw(cell).text((24, 38), character, "black", face.at(PRINT_EM), anchor="ms")
    return np.rot90(np.asarray(cell), lying)
