"""Scores as rows of JSON Lines or CSV."""

import csv
import json
from collections.abc import Callable
from typing import TextIO

from common.io.files import as_text_cell


def row_writer(file: TextIO, as_csv: bool) -> Callable[[dict], object]:
    if not as_csv:
        return lambda row: print(json.dumps(row, ensure_ascii=False), file=file)
    table = csv.writer(file)
    table.writerow(["image", "text", "reward", "error"])

    def write(row: dict) -> None:
        texts = row["image"], "\n".join(row["text"]), row.get("error", "")
        image, text, error = map(as_text_cell, texts)
        table.writerow([image, text, row["reward"], error])

    return write
