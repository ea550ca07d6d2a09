"""Inspections as rows of JSON Lines or CSV."""

import csv
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TextIO

from common.errors import InputError
from common.io.files import as_text_cell
from idspect.judge.results import Report
from idspect.manifests import Item

Row = dict[str, Any]
STATUSES = "malformed", "wrong", "missing"


def as_row(item: Item, result: Report | InputError) -> Row:
    row: Row = {"image": str(item.image), "text": item.text}
    if isinstance(result, InputError):
        return row | {"reward": None, "error": str(result)}
    return row | details(result)


def details(report: Report) -> Row:
    """Without a target, the faults are the malformed glyphs."""
    faults = list(map(asdict, report.faults))
    for glyph in () if report.characters else report.glyphs:
        if glyph.is_malformed:
            unasked = {"expected": None, "region": None, "box": glyph.box}
            faults.append(unasked | {"score": glyph.quality, "status": "malformed"})
    names = "reward", "passed", "quality", "inserted", "stray"
    return {name: getattr(report, name) for name in names} | {"faults": faults}


def row_writer(file: TextIO, as_csv: bool) -> Callable[[Row], object]:
    if not as_csv:
        return lambda row: print(json.dumps(row, ensure_ascii=False), file=file)
    table = csv.writer(file)
    table.writerow(
        ["image", "text", "reward", "error", "passed", "quality", *STATUSES, "inserted", "stray"]
    )

    def write(row: Row) -> None:
        faults = (
            " ".join(x["expected"] or "？" for x in row.get("faults", ()) if x["status"] == status)
            for status in STATUSES
        )
        cells = [
            *(row["image"], "\n".join(row["text"]), row["reward"]),
            *map(row.get, ("error", "passed", "quality")),
            *faults,
            " ".join(row.get("inserted", ())),
            "\n".join(row.get("stray", ())),
        ]
        table.writerow(as_text_cell(cell) if isinstance(cell, str) else cell for cell in cells)

    return write
