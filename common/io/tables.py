"""Rows from JSON Lines, JSON, CSV, Parquet or plain text, each with the place it came from."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from common.errors import InputError, require
from common.io.files import MAX_TEXT_BYTES, read_text
from common.io.layouts import has_column, with_our_names

Record = TypeVar("Record")
Row = dict[str, Any]
TITLE_ROWS = 20  # how far down a CSV's header may be
MAX_HEADER = 100_000  # characters; the csv module refuses a longer cell
DELIMITERS = ",;\t|"
LISTED_FAULTS = 10
WORKBOOKS = ".xlsx", ".xls", ".ods", ".numbers"


def load_records(path: Path, column: str, convert: Callable[[Row], Record]) -> list[Record]:
    """Convert each row, whose keys are in lower case. A bare line or string becomes `column`."""
    records, faults = [], []
    for number, row in _rows(path, column):
        try:
            row = {column: row} if isinstance(row, str) else row
            require(isinstance(row, dict), f"expected an object with a `{column}`")
            named = {_column_name(key): value for key, value in row.items()}
            require(len(named) == len(row), "a column is named twice")
            row = with_our_names(named)
            require(isinstance(row.get(column), str) and row[column].strip(), f"no `{column}`")
            records.append(convert(row))
        except InputError as error:
            faults.append(f"{path}, row {number}: {error}")
    if len(faults) > LISTED_FAULTS:
        faults[LISTED_FAULTS:] = [f"and {len(faults) - LISTED_FAULTS} more rows"]
    require(not faults, "\n".join(faults))
    require(records, f"{path} has no rows")
    return records


@lru_cache(maxsize=1024)
def _column_name(heading: str) -> str:
    name = heading.strip().lower()
    return "negative_prompt" if re.fullmatch(r"negative[\s_-]*prompts?", name) else name


class TypedNumber(str):
    """A number in a file, as it was typed."""


_DECODER = json.JSONDecoder(
    parse_int=TypedNumber, parse_float=TypedNumber, parse_constant=lambda _: None
)


def parse_json(text: str) -> Any:
    """Numbers stay as they were typed: a target of 1.50 is not 1.5. NaN is pandas' empty cell."""
    return _DECODER.decode(text)


def _rows(path: Path, column: str) -> Iterator[tuple[int, Any]]:
    suffix = path.suffix.lower()
    require(suffix not in WORKBOOKS, f"{path} is a workbook; save its sheet as CSV in UTF-8")
    if suffix in (".parquet", ".pq"):
        yield from enumerate(_parquet_rows(path), 1)
        return
    text = read_text(path)
    first_line, _, rest = text.strip().partition("\n")
    first_line = first_line.rstrip()
    names = [name.strip(' "') for name in re.split(f"[{DELIMITERS}]", first_line.lower())]
    is_json = suffix in (".json", ".jsonl", ".ndjson") or first_line.startswith('{"')
    # Spreadsheets save tables as .txt too.
    if suffix in (".csv", ".tsv") or (not is_json and has_column(names, column)):
        yield from _csv_rows(path, text, column)
        return
    is_row_a_line = rest and re.fullmatch(r"\{.*\}|\".*\"", first_line)
    if (is_json and not is_row_a_line and suffix == ".json") or (
        is_json and (first_line.startswith("[") or first_line == "{")
    ):
        yield from enumerate(_unpacked(_json_at(path, 1, text), column), 1)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, _json_at(path, number, line) if is_json else line.strip()


def _unpacked(content: Any, column: str) -> list[Any]:
    """The rows of a whole JSON file."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) else [content]
    names = [name.strip().lower() for name in content]
    if all(map(str.isdecimal, names)):  # by their numbers
        return list(content.values())
    if has_column(names, column):
        if not all(isinstance(cells, dict) for cells in content.values()):
            return [content]
        numbers = next(iter(content.values()))  # by column, as pandas writes them
        return [{name: cells.get(n) for name, cells in content.items()} for n in numbers]
    lists = [value for value in content.values() if isinstance(value, list)]
    return lists[0] if len(lists) == 1 else [content]  # under a name of their own


def _parquet_rows(path: Path) -> Iterator[Row]:
    """Without the columns of pictures, which are nearly all of a published file."""
    from pyarrow import ArrowException, parquet

    try:
        with path.open("rb") as file, parquet.ParquetFile(file) as table:
            names = [field.name for field in table.schema_arrow if "binary" not in str(field.type)]
            size = 0
            for batch in table.iter_batches(256, columns=names):
                size += batch.nbytes
                require(size <= MAX_TEXT_BYTES, f"{path} has over {MAX_TEXT_BYTES:,} bytes of text")
                yield from parse_json(json.dumps(batch.to_pylist(), default=str))
    except (ArrowException, OSError) as error:
        cause = getattr(error, "strerror", None) or f"not a whole Parquet file ({error})"
        raise InputError(f"{path}: {cause}") from None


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
            if has_column(header, column):
                yield from _csv_body(path, lines, titles, header, delimiter)
                return
    raise InputError(f"{path} has no header row with the column `{column}`")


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
