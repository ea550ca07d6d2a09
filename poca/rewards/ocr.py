"""Text accuracy by OCR."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from common.console import warn
from common.images import to_array
from common.ocr import shared_ocr
from common.prompts import Prompt
from common.reading_order import read_lines, split_by_region
from common.text import describe, ned, normalize

LISTED_TARGETS = 10


def read_regions(images: Tensor, prompts: Sequence[Prompt]) -> list[list[str]]:
    """For each picture, the reading of each target line."""
    pictures = [to_array(image) for image in images]
    found = shared_ocr().read(pictures, [prompt.polygons for prompt in prompts])
    readings = []
    for boxes, prompt in zip(found, prompts, strict=True):
        texts = [box.text for box in boxes]
        if not prompt.polygons:
            texts = split_by_region(read_lines([box.quad for box in boxes], texts), prompt.text)
        readings.append(texts)
    return readings


@dataclass
class OcrReward:
    """The mean NED of the target's lines."""

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        known = set(normalize("".join(shared_ocr().alphabet)))
        lines = dict.fromkeys(normalize(line) for prompt in prompts for line in prompt.text)
        unreadable = [line for line in lines if not known.issuperset(line)]
        if unreadable:
            listed = "; ".join(
                f"“{line}” has {describe(''.join(sorted(set(line) - known)))}"
                for line in unreadable[:LISTED_TARGETS]
            )
            warn(f"{len(unreadable)} targets have characters that the OCR cannot read: {listed}")

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        readings = zip(read_regions(images, prompts), prompts, strict=True)
        return [fmean(map(ned, lines, prompt.text)) for lines, prompt in readings]
