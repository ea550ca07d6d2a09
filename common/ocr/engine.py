"""PP-OCRv6 from RapidOCR's wheel, with detection and recognition as separate steps.

RapidOCR's own pipeline takes one picture a call, pads a crop to its widest neighbour, and drops
lines of low confidence. A reward needs batches, results that do not depend on the batch, and
above all the lines that read badly.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
import torch

from common.batches import batched
from common.ocr.pictures import crop, is_column, upright_quad

LINE_HEIGHT = 48
SIDE_STEP = 32  # the detector needs multiples of it, and crops of like width share a batch
MAX_LINE_WIDTH = 8192
CROPS_PER_BATCH = 4  # larger batches fall out of the CPU's cache
# The detector sees a picture at its own size, but within these bounds.
MIN_DETECTION_SIDE, MAX_DETECTION_PIXELS, MAX_DETECTION_SIDE = 96, 1280 * 1280, 8192
# A first look at half that size is enough if all it finds is thick, and nothing else is faint.
GLANCE, MIN_GLANCE_SIDE, THINNEST_GLANCED, FAINT = 0.5, 224, 14, 0.05


@dataclass(frozen=True)
class TextBox:
    quad: np.ndarray  # [4, 2], clockwise from the top left
    crop: np.ndarray
    text: str
    confidence: float


class Ocr:
    @cached_property
    def _detector(self) -> Any:
        return _session("PP-OCRv6_det_small.onnx")

    @cached_property
    def _recognizer(self) -> Any:
        return _session("PP-OCRv6_rec_small.onnx")

    @cached_property
    def _decode(self) -> Any:
        from rapidocr.ch_ppocr_rec.utils import CTCLabelDecode

        characters = self._recognizer.get_modelmeta().custom_metadata_map["character"]
        return CTCLabelDecode(characters.splitlines())

    @property
    def alphabet(self) -> frozenset[str]:
        return frozenset(self._decode.character)

    def detect(self, picture: np.ndarray) -> list[np.ndarray]:
        """A quad for each piece of text, from the top down."""
        from rapidocr.ch_ppocr_det import TextDetector

        height, width, _ = picture.shape
        scale = min(
            max(1, MIN_DETECTION_SIDE / min(height, width)),
            math.sqrt(MAX_DETECTION_PIXELS / (height * width)),
            MAX_DETECTION_SIDE / max(height, width),
        )
        can_glance = min(height, width) * scale * GLANCE >= MIN_GLANCE_SIDE
        quads = self._glance(picture, scale * GLANCE) if can_glance else None
        quads = self._find(picture, scale)[0] if quads is None else quads
        return list(TextDetector.sorted_boxes(quads))

    def _glance(self, picture: np.ndarray, scale: float) -> np.ndarray | None:
        """The quads at a small scale, or None if any text may be too small for that."""
        quads, textness = self._find(picture, scale)
        sides = np.linalg.norm(quads[:, [1, 3]] - quads[:, :1], axis=2)
        to_map = np.divide(textness.shape[::-1], picture.shape[1::-1])
        for quad in quads:
            cv2.fillConvexPoly(textness, (quad * to_map).round().astype(np.int32), 0)
        is_clear = len(quads) and sides.min() * scale >= THINNEST_GLANCED and textness.max() < FAINT
        return quads if is_clear else None

    def _find(self, picture: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Quads [N, 4, 2] in the picture, and the detector's map at its own size."""
        from rapidocr.ch_ppocr_det.utils import DBPostProcess

        height, width, _ = picture.shape
        size = [max(round(side * scale / SIDE_STEP), 1) * SIDE_STEP for side in (width, height)]
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        textness = _run(self._detector, [_input(cv2.resize(picture, size, interpolation=method))])
        find_boxes = DBPostProcess(0.3, 0.5, unclip_ratio=1.6, use_dilation=True)  # as RapidOCR
        quads, _ = find_boxes(textness, (height, width))
        return np.asarray(quads, np.float32).reshape(-1, 4, 2), textness[0, 0]

    def recognize(self, crops: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        """Text and confidence of each upright line or column."""
        inputs = [_line_input(line) for line in crops]
        by_width = defaultdict(list)
        for index, line in enumerate(inputs):
            by_width[line.shape[-1]].append(index)
        results: dict[int, tuple[str, float]] = {}
        for indices in by_width.values():
            for batch in batched(indices, CROPS_PER_BATCH):
                readings, _ = self._decode(_run(self._recognizer, [inputs[i] for i in batch]))
                results.update(zip(batch, readings, strict=True))
        return [(results[index][0], float(results[index][1])) for index in range(len(crops))]

    def read(
        self, pictures: Iterable[np.ndarray], regions: Sequence[Sequence | None] | None = None
    ) -> list[list[TextBox]]:
        """Each picture's text: in its given polygons, or else wherever the detector finds some."""
        quads, crops = [], []
        for number, picture in enumerate(pictures):  # only the crops are kept
            polygons = regions[number] if regions else None
            quads.append(list(map(upright_quad, polygons)) if polygons else self.detect(picture))
            crops.append([crop(picture, quad) for quad in quads[-1]])
        readings = iter(self.recognize([line for lines in crops for line in lines]))
        return [
            [TextBox(quad, line, *next(readings)) for quad, line in zip(found, lines, strict=True)]
            for found, lines in zip(quads, crops, strict=True)
        ]


@cache
def shared_ocr() -> Ocr:
    return Ocr()


def _session(name: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Threads that spin after a call would take the cores from torch.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    path = str(files("rapidocr") / "models" / name)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _run(session: Any, inputs: list[np.ndarray]) -> np.ndarray:
    return session.run(None, {session.get_inputs()[0].name: np.stack(inputs)})[0]


def _input(picture: np.ndarray) -> np.ndarray:
    """RGB [H, W, 3] to BGR [3, H, W] in [-1, 1]."""
    return picture.transpose(2, 0, 1)[::-1].astype(np.float32, order="C") / 127.5 - 1


def _line_input(line: np.ndarray) -> np.ndarray:
    line = np.rot90(line) if is_column(line) else line
    width = min(math.ceil(LINE_HEIGHT * line.shape[1] / line.shape[0]), MAX_LINE_WIDTH)
    resized = _input(cv2.resize(line, (width, LINE_HEIGHT)))
    return np.pad(resized, ((0, 0), (0, 0), (0, -width % SIDE_STEP)))
