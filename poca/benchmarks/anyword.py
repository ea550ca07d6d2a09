"""The JSON layout that AnyWord-3M and the AnyText benchmark share."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from common.errors import InputError
from common.text.prompts import Polygon

SIDE = 512  # pixels of the square that polygons are given on
Lines = list[tuple[str, Polygon]]


class Entry(NamedTuple):
    name: str  # of the picture
    caption: str
    lines: Lines
    has_watermark: bool


def read_entries(path: Path) -> Iterator[Entry]:
    """Streamed: a training file takes gigabytes."""
    import ijson

    number = 0
    try:
        with path.open("rb") as file:
            file.seek(3 if file.read(3) == b"\xef\xbb\xbf" else 0)
            for item in ijson.items(file, "data_list.item", use_float=True):
                entry = _entry(item)
                number += 1
                yield entry
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ijson.JSONError:
        raise InputError(f"{path}, item {number + 1}: not valid JSON in UTF-8") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"not in AnyWord's layout ({error!r})"
        raise InputError(f"{path}, item {number + 1}: {cause}") from None


def is_anyword(path: Path) -> bool:
    """CVTG-2K has a `data_list` too."""
    return all(name in _start_of(path) for name in ('"data_list"', '"img_name"'))


def read_data_root(path: Path) -> str:
    found = re.search(r'"data_root"\s*:\s*"([^"]*)"', _start_of(path))
    return found[1] if found else ""


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(2**18).decode(errors="replace")


def _entry(item: dict[str, Any]) -> Entry:
    lines = [
        (str(line["text"]), tuple((float(x), float(y)) for x, y in line["polygon"]))
        for line in item.get("annotations") or ()
        if line["polygon"] and line.get("valid") is not False
    ]
    watermark = (item.get("wm_score") or 0) > 0.5
    return Entry(str(item["img_name"]), item["caption"].replace("*", " "), lines, watermark)
