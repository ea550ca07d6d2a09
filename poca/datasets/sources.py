"""Local copies of SynthText, AnyWord-3M and LeX-Art, as pictures with their lines of text."""

import hashlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from common.console import warn
from common.errors import InputError, require
from common.io.jobs import Journal
from common.ocr.engine import shared_ocr
from common.ocr.pictures import pictures_in, save_picture, to_array, to_pil
from poca.benchmarks.anyword import SIDE, Lines, read_data_root, read_entries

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
    """Items whose pictures are not in the copy are left out: few people download all parts."""
    files = {path.parent: path for path in sorted(_shallow(folder, "data*.json"))}  # the newest
    require(files, f"{folder} holds no data.json or data_v1.1.json")
    stores = sorted(_shallow(folder, "imgs"))
    for path in files.values():
        own = [s for s in stores if next(filter(files.get, s.parents), None) == path.parent]
        listed = {s: set(os.listdir(s)) for s in own or _data_root(path, stores)}  # noqa: PTH208
        for name, _, lines, has_watermark in read_entries(path) if listed else ():
            found = (
                s for s in listed if name in listed[s] or ("/" in name and (s / name).exists())
            )
            if not has_watermark and (store := next(found, None)):
                yield Sample(f"{store.parent.name}/{name}", store / name, lines)


def _data_root(path: Path, stores: list[Path]) -> list[Path]:
    """Where a file says its pictures are. If that is its author's disk, the end tells."""
    root = Path(read_data_root(path) or "imgs")
    if (path.parent / root).is_dir():
        return [path.parent / root]
    return [store for store in stores if store.parent.name in root.parts[-2:]]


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
        content = source.read_bytes() if isinstance(source, Path) else source
        key = hashlib.sha256(content).hexdigest()[:32]
        copy = scratch / f"{key}.jpg"
        if key not in labels or not copy.exists():
            try:
                picture = to_pil(Image.open(io.BytesIO(content)))
            except (InputError, OSError, SyntaxError, Image.DecompressionBombError):
                warn(f"{folder}: the picture {name} is damaged, and left out")
                continue
            (boxes,) = shared_ocr().read([to_array(picture)])
            save_picture(picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS), copy)
            scale = np.divide(SIDE, picture.size)
            sure = (box for box in boxes if box.confidence >= SURE)
            labels[key] = [(box.text, (box.quad * scale).tolist()) for box in sure]
        yield Sample(name, copy, [(text, tuple(map(tuple, quad))) for text, quad in labels[key]])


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
                yield (
                    f"{path.stem}-{row}",
                    (cell["bytes"] if isinstance(cell, dict) else cell) or b"",
                )
