"""Text accuracy by OCR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import ClassVar, Literal, TypeVar

import torch
from torch import Tensor

from common.console import warn
from common.cores import map_batches
from common.errors import require
from common.io.provenance import named
from common.ocr.easy_ocr import EasyOcr
from common.ocr.engine import Ocr, TextBox, shared_ocr
from common.ocr.matching import Match, Pair, match
from common.ocr.pictures import to_array
from common.ocr.search import read_and_match
from common.text.characters import describe, ned, normalize
from common.text.prompts import Prompt

LISTED_TARGETS = 10
Result = TypeVar("Result")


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
        return self._read(images, prompts, lambda box, _: box.text, lambda found: found.readings)

    def _read(
        self,
        images: Tensor,
        prompts: Sequence[Prompt],
        of_polygon: Callable[[TextBox, str], Result],
        of_search: Callable[[Match], Sequence[Result]],
    ) -> list[list[Result]]:
        """A result for each line: of the text in its polygon, or else of a search for it."""
        ocr = self.ocr

        def work(rows: Sequence[int]) -> list[list[Result]]:
            pictures = {row: to_array(images[row]) for row in rows}
            placed = [row for row in rows if prompts[row].polygons]
            free = [row for row in rows if not prompts[row].polygons]
            boxes = ocr.read([pictures[n] for n in placed], [prompts[n].polygons for n in placed])
            found = read_and_match(
                ocr, [pictures[n] for n in free], [prompts[n].text for n in free]
            )
            results = dict(zip(free, map(of_search, found), strict=True))
            for row, own in zip(placed, boxes, strict=True):
                results[row] = list(map(of_polygon, own, prompts[row].text))
            return [list(results[row]) for row in rows]

        return map_batches(work, range(len(prompts)), len(prompts), self._device)

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        readings = zip(self.read_regions(images, prompts), prompts, strict=True)
        return [fmean(map(ned, lines, prompt.text)) for lines, prompt in readings]

    def explain(self, images: Tensor, prompts: Sequence[Prompt]) -> list[list[tuple]]:
        """Each character with its box and status, for a run's page of rollouts."""
        lines = self._read(
            images, prompts, lambda box, text: match([box], [text]).regions[0], lambda x: x.regions
        )
        return [[_explained(p) for pairs in own for p in pairs if p.expected] for own in lines]


def _explained(pair: Pair) -> tuple:
    if not pair.mark:
        return pair.expected, None, "missing"
    return pair.expected, pair.mark.rough_box, "sound" if pair.agrees else "wrong"
