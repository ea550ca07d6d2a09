"""Rows from JSON Lines, JSON, CSV or plain text, each with the place it came from."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from common.errors import InputError, require
from common.io.files import read_text

Record = TypeVar("Record")
Row = dict[str, Any]
TITLE_ROWS = 20  # how far down a CSV's header may be
MAX_HEADER = 100_000  # characters; the csv module refuses a longer cell
DELIMITERS = ",;\t|"
LISTED_FAULTS = 10


def load_records(path: Path, column: str, convert: Callable[[Row], Record]) -> list[Record]:
    """Convert each row, whose keys are in lower case. A bare line or string becomes `column`."""
    records, faults = [], []
    for number, row in _rows(path, column):
        try:
            row = {column: row} if isinstance(row, str) else row
            require(isinstance(row, dict), f"expected an object with a `{column}`")
            row = {key.strip().lower(): value for key, value in row.items()}
            require(isinstance(row.get(column), str) and row[column].strip(), f"no `{column}`")
            records.append(convert(row))
        except InputError as error:
            faults.append(f"{path}, row {number}: {error}")
    if len(faults) > LISTED_FAULTS:
        faults[LISTED_FAULTS:] = [f"and {len(faults) - LISTED_FAULTS} more rows"]
    require(not faults, "\n".join(faults))
    require(records, f"{path} has no rows")
    return records


class TypedNumber(str):
    """A number in a file, as it was typed."""


def parse_json(text: str) -> Any:
    """Numbers stay as they were typed: a target of 1.50 is not 1.5."""
    return json.loads(text, parse_int=TypedNumber, parse_float=TypedNumber)


def _rows(path: Path, column: str) -> Iterator[tuple[int, Any]]:
    text, suffix = read_text(path), path.suffix.lower()
    first_line = text.lstrip().partition("\n")[0].rstrip()
    has_header = suffix not in (".json", ".jsonl") and column in map(
        str.strip, re.split(f"[{DELIMITERS}]", first_line.lower())
    )
    if suffix in (".csv", ".tsv") or has_header:  # spreadsheets save tables as .txt too
        yield from _csv_rows(path, text, column)
        return
    is_one_value = suffix == ".json" and not re.fullmatch(r"\{.*\}", first_line)
    if is_one_value or (suffix == ".jsonl" and first_line.startswith("[")):
        content = _json_at(path, 1, text)
        yield from enumerate(content if isinstance(content, list) else [content], 1)
        return
    is_json = suffix in (".json", ".jsonl", ".ndjson") or first_line.startswith('{"')
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, _json_at(path, number, line) if is_json else line.strip()


def _json_at(path: Path, first_row: int, text: str) -> Any:
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        row = first_row + error.lineno - 1
        raise InputError(f"{path}, row {row}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{path}, row {first_row}: nested too deeply") from None


def _csv_rows(path: Path, text: str, column: str) -> Iterator[tuple[int, Row]]:
    lines = io.StringIO(text)
    for titles, line in enumerate(islice(lines, TITLE_ROWS), 1):
        for delimiter in DELIMITERS:
            cells = next(
                csv.reader([line[:MAX_HEADER]], delimiter=delimiter, skipinitialspace=True), []
            )
            header = [cell.strip().lower() for cell in cells]
            if column in header:
                yield from _csv_body(path, lines, titles, header, delimiter)
                return
    raise InputError(f"{path} has no header row with a `{column}` column")


def _csv_body(
    path: Path, lines: Iterator[str], skipped: int, header: list[str], delimiter: str
) -> Iterator[tuple[int, Row]]:
    named = [name for name in header if name]
    require(len(set(named)) == len(named), f"{path}, row {skipped}: a column is named twice")
    width = header.index(named[-1]) + 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            number, cells = skipped + reader.line_num, [cell.strip() for cell in cells]
            require(
                not any(cells[width:]),
                f"{path}, row {number}: more cells than columns; quote cells with {delimiter!r}",
            )
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield number, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        row = skipped + reader.line_num
        raise InputError(f"{path}, row {row}: unbalanced quotes or too long ({error})") from None
