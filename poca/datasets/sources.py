"""Local copies of SynthText, AnyWord-3M and LeX-Art, as pictures with their lines of text."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from common.errors import InputError, require
from common.io.jobs import Journal
from common.ocr.engine import shared_ocr
from common.ocr.pictures import pictures_in, save_picture, to_array, to_pil
from poca.benchmarks.anyword import SIDE, Lines, read_entries

SURE = 0.9  # the OCR's confidence in a line that is taken as a label


class Sample(NamedTuple):
    name: str  # unique in its source, and the same wherever the copy lies
    picture: Path
    lines: Lines
    own_pixels: bool = False  # whether polygons are in the picture's pixels, and not on SIDE²


def synthtext(folder: Path) -> Iterator[Sample]:
    from scipy.io import loadmat

    try:  # the file is one compressed block a variable, so the largest, charBB, is left unread
        labels = loadmat(str(folder / "gt.mat"), variable_names=["imnames", "wordBB", "txt"])
        columns = [labels[name][0] for name in ("imnames", "wordBB", "txt")]
    except Exception as error:
        raise InputError(f"{folder / 'gt.mat'} is not SynthText's label file ({error})") from None
    for (name,), boxes, texts in zip(*columns, strict=True):
        words, quads = " ".join(texts).split(), np.atleast_3d(boxes).T.tolist()  # [words, 4, 2]
        if len(words) == len(quads):
            lines = [
                (word, tuple(map(tuple, quad))) for word, quad in zip(words, quads, strict=True)
            ]
            yield Sample(str(name), folder / name, lines, own_pixels=True)


def anyword(folder: Path) -> Iterator[Sample]:
    """Each part's pictures are in `imgs` beside its file: the file's own `data_root` is stale."""
    parts = {path.parent: path for path in sorted(_shallow(folder, "data*.json"))}  # the newest
    require(parts, f"{folder} holds no data.json or data_v1.1.json")
    for part, path in parts.items():
        for name, _, lines, has_watermark in read_entries(path):
            if not has_watermark:
                yield Sample(f"{part.name}/{name}", part / "imgs" / name, lines)


def _shallow(folder: Path, pattern: str) -> Iterator[Path]:
    """Without walking through the millions of files in `imgs`."""
    yield from folder.glob(pattern)
    for child in folder.iterdir():
        if child.is_dir() and child.name != "imgs" and not child.name.startswith("."):
            yield from _shallow(child, pattern)


def lex(folder: Path, column: str, scratch: Path) -> Iterator[Sample]:
    """It has no boxes, so OCR labels it. A small copy of each picture is kept in `scratch`."""
    scratch.mkdir(exist_ok=True)
    labels = Journal(scratch / "lines.jsonl")
    for name, source in _lex_pictures(folder, column):
        copy = scratch / f"{name}.jpg"
        if name not in labels:
            picture = to_pil(source if isinstance(source, Path) else Image.open(io.BytesIO(source)))
            (boxes,) = shared_ocr().read([to_array(picture)])
            save_picture(picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS), copy)
            scale = np.divide(SIDE, picture.size)
            sure = (box for box in boxes if box.confidence >= SURE)
            labels[name] = [(box.text, (box.quad * scale).tolist()) for box in sure]
        yield Sample(name, copy, [(text, tuple(map(tuple, quad))) for text, quad in labels[name]])


def _lex_pictures(folder: Path, column: str) -> Iterator[tuple[str, Path | bytes]]:
    """From Parquet files as the hub has them, or else from a folder of pictures."""
    tables = sorted(folder.rglob("*.parquet"))
    if not tables:
        yield from ((path.name, path) for path in pictures_in(folder))
    for path in tables:
        from pyarrow import parquet

        with parquet.ParquetFile(path) as table:
            require(column in table.schema_arrow.names, f"{path} has no `{column}`; set lex_column")
            batches = table.iter_batches(16, columns=[column])
            cells = (cell for batch in batches for cell in batch[0].to_pylist())
            for row, cell in enumerate(cells):
                yield f"{path.stem}-{row}", cell["bytes"] if isinstance(cell, dict) else cell
