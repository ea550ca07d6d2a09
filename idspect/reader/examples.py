"""Labelled glyphs from a real generator, which train the reader beside IDSynth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.errors import InputError, require
from common.io.tables import Row, load_records
from common.ocr.pictures import to_array
from idspect.manifests import image_of


@dataclass(frozen=True)
class Example:
    path: Path
    picture: np.ndarray  # [H, W, 3] uint8
    text: str  # what was meant
    boxes: np.ndarray  # [len(text), 4]
    sound: np.ndarray  # [len(text)]: 1 is well formed, 0 is not


def load_examples(path: Path) -> list[Example]:
    """JSON Lines of `image`, relative to the file, `text`, and per character `boxes`, `sound`."""

    def convert(row: Row) -> Example:
        try:
            text = str(row["text"])
            boxes = np.array(row["boxes"], np.float32).reshape(len(text), 4)
            sound = np.array(row["sound"], np.float32).reshape(len(text))
        except (KeyError, TypeError, ValueError):
            raise InputError("needs `text`, and for each character `boxes` and `sound`") from None
        require(text and ((sound >= 0) & (sound <= 1)).all(), "`sound` must be from 0 to 1")
        require((boxes[:, 2:] > boxes[:, :2]).all(), "a box is x0, y0, x1, y1, with an area")
        image = image_of(row, path)
        return Example(image, to_array(image), text, boxes, sound)

    return load_records(path, "image", convert)
