"""Text accuracy by OCR."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import ClassVar, Literal

import torch
from torch import Tensor

from common.console import warn
from common.errors import require
from common.io.provenance import named
from common.ocr.easy_ocr import EasyOcr
from common.ocr.engine import Ocr, shared_ocr
from common.ocr.matching import Pair
from common.ocr.pictures import to_array
from common.ocr.search import read_and_match
from common.text.characters import describe, ned, normalize
from common.text.prompts import Prompt

LISTED_TARGETS = 10


_shared_easy_ocr = cache(EasyOcr)


@dataclass
class OcrReward:
    """The mean NED of the target's lines."""

    needs_text: ClassVar = True

    engine: Literal["rapidocr", "easyocr"] = "rapidocr"
    weights: str | None = None  # a folder with EasyOCR's weights, in place of the download

    def __post_init__(self) -> None:
        require(not self.weights or self.engine == "easyocr", "only easyocr takes weights")
        self._device = torch.device("cpu")

    @property
    def ocr(self) -> Ocr:
        is_easy = self.engine == "easyocr"
        return _shared_easy_ocr(self.weights, self._device) if is_easy else shared_ocr(self._device)

    def sources(self) -> list[Path]:
        return named(self.weights)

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
        placed = [n for n, prompt in enumerate(prompts) if prompt.polygons]
        found = self.ocr.read([pictures[n] for n in placed], [prompts[n].polygons for n in placed])
        readings = {n: [box.text for box in boxes] for n, boxes in zip(placed, found, strict=True)}
        free = [number for number in range(len(prompts)) if number not in readings]
        texts = [prompts[number].text for number in free]
        matches = read_and_match(self.ocr, [pictures[number] for number in free], texts)
        readings.update(zip(free, (match.readings for match in matches), strict=True))
        return [readings[number] for number in range(len(prompts))]

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        readings = zip(self.read_regions(images, prompts), prompts, strict=True)
        return [fmean(map(ned, lines, prompt.text)) for lines, prompt in readings]

    def explain(self, images: Tensor, prompts: Sequence[Prompt]) -> list[list[tuple]]:
        """Each character with its box and status, for a run's page of rollouts."""
        texts = [prompt.text for prompt in prompts]
        matches = read_and_match(self.ocr, [to_array(image) for image in images], texts)
        return [
            [_explained(pair) for pairs in match.regions for pair in pairs if pair.expected]
            for match in matches
        ]


def _explained(pair: Pair) -> tuple:
    if not pair.mark:
        return pair.expected, None, "missing"
    return pair.expected, pair.mark.rough_box, "sound" if pair.agrees else "wrong"
