"""Text accuracy by OCR."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor

from common.console import warn
from common.errors import require
from common.ocr.easy_ocr import EasyOcr
from common.ocr.engine import Ocr, shared_ocr
from common.ocr.pictures import to_array
from common.ocr.reading_order import read_lines, split_by_region
from common.text.characters import describe, ned, normalize
from common.text.prompts import Prompt

LISTED_TARGETS = 10


_shared_easy_ocr = cache(EasyOcr)


@dataclass
class OcrReward:
    """The mean NED of the target's lines."""

    engine: Literal["rapidocr", "easyocr"] = "rapidocr"
    weights: str | None = None  # a folder with EasyOCR's weights, in place of the download

    def __post_init__(self) -> None:
        require(not self.weights or self.engine == "easyocr", "only easyocr takes weights")
        self._device = torch.device("cpu")

    @property
    def ocr(self) -> Ocr:
        is_easy = self.engine == "easyocr"
        return _shared_easy_ocr(self.weights, self._device) if is_easy else shared_ocr()

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        self._device = device
        known = set(normalize("".join(self.ocr.alphabet)))
        lines = dict.fromkeys(normalize(line) for prompt in prompts for line in prompt.text)
        unreadable = [line for line in lines if not known.issuperset(line)]
        if unreadable:
            listed = "; ".join(
                f"“{line}” has {describe(''.join(sorted(set(line) - known)))}"
                for line in unreadable[:LISTED_TARGETS]
            )
            warn(f"{len(unreadable)} targets have characters that the OCR cannot read: {listed}")

    def read_regions(self, images: Tensor, prompts: Sequence[Prompt]) -> list[list[str]]:
        """For each picture, the reading of each target line."""
        pictures = [to_array(image) for image in images]
        found = self.ocr.read(pictures, [prompt.polygons for prompt in prompts])
        readings = []
        for boxes, prompt in zip(found, prompts, strict=True):
            texts = [box.text for box in boxes]
            if not prompt.polygons:
                texts = split_by_region(read_lines([box.quad for box in boxes], texts), prompt.text)
            readings.append(texts)
        return readings

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        readings = zip(self.read_regions(images, prompts), prompts, strict=True)
        return [fmean(map(ned, lines, prompt.text)) for lines, prompt in readings]
