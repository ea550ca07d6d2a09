"""PP-OCRv6, with detection and recognition as separate steps.

RapidOCR's own pipeline takes one picture a call, pads a crop to its widest neighbour, and drops
lines of low confidence. A reward needs batches, results that do not depend on the batch, each
character's place, and above all the lines that read badly.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from common.batches import batched
from common.ocr.bands import Band
from common.ocr.detection import Finder, Look, as_batch
from common.ocr.networks import Features, OnnxDetector, OnnxRecognizer, classifier
from common.ocr.pictures import is_column

LINE_HEIGHT, FRAME_WIDTH, MAX_LINE_WIDTH = 48, 8, 8192
WIDTH_PER_BATCH = {"cpu": 1024, "other": 32768}  # more would fall out of a CPU's cache
DOUBTED_BELOW, TRUSTED_ABOVE = 0.96, 0.9  # a line's confidence
CPU = torch.device("cpu")


class Symbol(NamedTuple):
    text: str
    probability: float
    place: float  # of its middle, as a share of the line's length


class Spelling(NamedTuple):
    symbols: list[Symbol]  # spaces too
    features: Features | None = None  # without the batch's dimension, and with its padding
    width: int = 0  # of the line as the recogniser saw it

    def frame_at(self, place: float) -> Tensor:
        assert self.features
        frames = self.features.frames
        return frames[min(max(int(place * self.width / FRAME_WIDTH), 0), len(frames) - 1)]

    @property
    def text(self) -> str:
        return "".join(symbol.text for symbol in self.symbols)

    @property
    def confidence(self) -> float:
        return fmean([symbol.probability for symbol in self.symbols] or [0])


@dataclass(frozen=True, eq=False)
class TextBox:
    band: Band
    crop: np.ndarray  # lying, if it is a column's
    spelling: Spelling

    @property
    def text(self) -> str:
        return self.spelling.text

    @property
    def confidence(self) -> float:
        return self.spelling.confidence

    @property
    def quad(self) -> np.ndarray:
        return cv2.boxPoints(cv2.minAreaRect(self.band.outline.astype(np.float32)))

    @property
    def is_column(self) -> bool:
        """Whether its glyphs lie on their sides in the crop."""
        return self.band.is_column

    @property
    def upright(self) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(self.crop, -1)) if self.is_column else self.crop


class Ocr:
    """On a CPU onnxruntime runs the networks, in half the time that torch takes."""

    def __init__(self, device: torch.device = CPU, in_torch: bool = False) -> None:
        self.device, self._in_torch = device, in_torch or device.type != "cpu"

    @cached_property
    def _finder(self) -> Finder:
        if not self._in_torch:
            return Finder(OnnxDetector(), self.device)
        from common.ocr.modules import Detector

        return Finder(Detector().to(self.device), self.device)

    @cached_property
    def recognizer(self) -> Callable[[Tensor], Features]:
        if not self._in_torch:
            return OnnxRecognizer()
        from common.ocr.modules import Recognizer

        return Recognizer().to(self.device)

    @cached_property
    def _classifier(self) -> list[Tensor]:
        return [tensor.to(self.device) for tensor in classifier()[1:]]

    @property
    def alphabet(self) -> frozenset[str]:
        return frozenset(classifier()[0])

    def log_probabilities(self, frames: Tensor) -> Tensor:
        """[N, 120] to [N, alphabet], in the order of `classifier`."""
        weight, bias = self._classifier
        return torch.addmm(bias, frames, weight).log_softmax(1)

    def _best(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's likeliest class with its probability, which a blank has no need of."""
        weight, bias = self._classifier
        logits = torch.addmm(bias, frames.flatten(0, 1), weight)
        best, ids = logits.amax(1), torch.zeros(len(logits), dtype=torch.long, device=self.device)
        (spoken,) = (best > logits[:, 0]).nonzero(as_tuple=True)
        best[spoken], ids[spoken] = logits[spoken].softmax(1).max(1)
        return best, ids

    def detect(self, pictures: Sequence[np.ndarray], look: Look) -> list[list[Band]]:
        return self._finder(pictures, look)

    def spell(self, crops: Sequence[np.ndarray]) -> list[Spelling]:
        """Of lines that run from left to right."""
        widths = [min(math.ceil(LINE_HEIGHT * c.shape[1] / len(c)), MAX_LINE_WIDTH) for c in crops]
        by_width, results = defaultdict(list), {}
        for number, width in enumerate(widths):  # crops of like width share a batch
            by_width[width + -width % max(32, 2 ** (width.bit_length() - 4))].append(number)
        room = WIDTH_PER_BATCH.get(self.device.type, WIDTH_PER_BATCH["other"])
        for padded, numbers in by_width.items():
            for batch in batched(numbers, max(room // padded, 1)):
                lines = [_line_input(crops[number], widths[number], padded) for number in batch]
                features = self.recognizer(as_batch(lines, self.device))
                chances, ids = (
                    x.view(len(batch), -1).tolist() for x in self._best(features.frames)
                )
                for row, number in enumerate(batch):
                    symbols = _symbols(ids[row], chances[row], widths[number])
                    strokes, shapes, frames = (part[row] for part in features)
                    kept = Features(strokes.half(), shapes.half(), frames)
                    results[number] = Spelling(symbols, kept, widths[number])
        return [results[number] for number in range(len(crops))]

    def recognize(self, crops: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        """Text and confidence of each upright line or column."""
        with plain_inference(self.device):
            spellings = self.spell([np.rot90(c) if is_column(c) else c for c in crops])
        return [(spelling.text, spelling.confidence) for spelling in spellings]

    def read(
        self,
        pictures: Sequence[np.ndarray],
        regions: Sequence[Sequence | None] | None = None,
        look: Look = "quick",
    ) -> list[list[TextBox]]:
        """Each picture's text: in its given polygons, or else from the top down."""
        regions = regions or [None] * len(pictures)
        with plain_inference(self.device):
            unknown = [p for p, polygons in zip(pictures, regions, strict=True) if not polygons]
            detected = iter(self.detect(unknown, look))
        bands = [list(map(Band.around, x)) if x else from_the_top(next(detected)) for x in regions]
        return self.read_bands(pictures, bands)

    def read_bands(
        self, pictures: Sequence[np.ndarray], bands: Sequence[Sequence[Band]]
    ) -> list[list[TextBox]]:
        with plain_inference(self.device):
            placed = [(p, band) for p, found in zip(pictures, bands, strict=True) for band in found]
            boxes = self._boxes(placed)
            doubts = [(n, *other) for n, box in enumerate(boxes) for other in _alternatives(box)]
            retried = self._boxes([(placed[number][0], other) for number, other, _ in doubts])
        for (number, _, least), box in zip(doubts, retried, strict=True):
            if box.confidence > least and len(box.text) >= len(boxes[number].text) / 2:
                boxes[number] = box
        waiting = iter(boxes)
        return [[next(waiting) for _ in found] for found in bands]

    def _boxes(self, placed: Sequence[tuple[np.ndarray, Band]]) -> list[TextBox]:
        crops = [band.crop(picture) for picture, band in placed]
        return list(map(TextBox, (band for _, band in placed), crops, self.spell(crops)))


@cache
def shared_ocr(device: torch.device = CPU) -> Ocr:
    return Ocr(device)


@contextmanager
def plain_inference(device: torch.device) -> Iterator[None]:
    """Without gradients, and without a calling trainer's autocast, which would change scores."""
    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield


def _alternatives(box: TextBox) -> Iterator[tuple[Band, float]]:
    """Other ways to cut the line out, each with the confidence above which it is the better."""
    if box.text and (arch := box.band.along_ink(box.crop)):
        yield arch, box.confidence - 0.01
    if box.band.is_column and box.confidence < DOUBTED_BELOW:
        yield from ((other, max(TRUSTED_ABOVE, box.confidence)) for other in box.band.other_ways())


def from_the_top(bands: Sequence[Band]) -> list[Band]:
    return sorted(
        bands, key=lambda band: (band.outline[:, 1].min() // 10, band.outline[:, 0].min())
    )


def _line_input(line: np.ndarray, width: int, padded: int) -> np.ndarray:
    method = cv2.INTER_AREA if len(line) > 1.5 * LINE_HEIGHT else cv2.INTER_LINEAR
    resized = cv2.resize(line, (width, LINE_HEIGHT), interpolation=method)
    return np.pad(resized, ((0, 0), (0, padded - width), (0, 0)), constant_values=128)


def _symbols(ids: list[int], chances: list[float], width: int) -> list[Symbol]:
    """CTC's greedy reading. A symbol stands at its surest frame."""
    symbols = []
    for label, frames in groupby(range(len(ids)), ids.__getitem__):
        if label:
            frame = max(frames, key=chances.__getitem__)
            place = (frame + 0.5) * FRAME_WIDTH / width
            symbols.append(Symbol(classifier()[0][label], chances[frame], place))
    return symbols
