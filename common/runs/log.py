"""One row of metrics per logged step, sent to metrics.csv and to W&B."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import wandb
from PIL import Image

from common.config.run import RunConfig
from common.errors import InputError
from common.io.files import read_text, write_text
from common.runs.folder import METRICS


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """The rows of a run's metrics.csv, without empty cells or a row that a crash cut short."""
    path = folder / METRICS
    text = read_text(path) if path.exists() else ""
    rows = csv.DictReader(text[: text.rfind("\n") + 1].splitlines())
    try:
        return [{key: float(cell) for key, cell in row.items() if cell} for row in rows]
    except (TypeError, ValueError):
        raise InputError(f"{path}, row {rows.line_num}: not the numbers that were logged") from None


class RunLog:
    """Collects values until `commit`. Only the rank that called `open` writes them."""

    def __init__(self) -> None:
        self.pending: dict[str, float] = {}
        self._media: dict[str, Any] = {}
        self._columns: list[str] = []
        self._folder: Path | None = None

    def open(self, config: RunConfig, steps_done: int | None) -> None:
        """Rows after `steps_done` go, since a resumed run repeats those steps."""
        self._folder = folder = Path(config.out)
        rows = [] if steps_done is None else read_metrics(folder)
        self._rewrite(folder, [row for row in rows if row["step"] <= (steps_done or 0)])
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        # Tables would else wait in the user's home, and outlive the run.
        os.environ["WANDB_DATA_DIR"] = str(folder.resolve() / "wandb")
        self._wandb = wandb.init(
            mode=config.wandb.mode,
            project=config.wandb.project,
            name=folder.name,
            group=folder.name,  # joins the parts of a resumed run
            dir=folder,
            config=asdict(config),
            settings=wandb.Settings(silent=True, console="off"),
        )

    def scalars(self, values: Mapping[str, Any]) -> None:
        self.pending.update({key: float(value) for key, value in values.items()})

    def histogram(self, key: str, values: np.ndarray) -> None:
        """Of values in [0, 1]. The CSV gets the share of each tenth."""
        counts, edges = np.histogram(values.clip(0, 1), bins=10, range=(0, 1))
        self._media[key] = wandb.Histogram(np_histogram=(counts, edges))
        tenths = zip(edges[:-1], counts, strict=True)
        self.scalars({f"{key}_from_{edge:.1f}": count / len(values) for edge, count in tenths})

    def pictures(self, key: str, images: Sequence[Image.Image], captions: Sequence[str]) -> None:
        if self._folder:
            pairs = zip(images, captions, strict=True)
            self._media[key] = [wandb.Image(image, caption=caption) for image, caption in pairs]

    def table(self, key: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if self._folder and not self._wandb.disabled:
            cells = [
                [
                    wandb.Image(x, file_type="jpg") if isinstance(x, Image.Image) else x
                    for x in row.values()
                ]
                for row in rows
            ]
            self._media[key] = wandb.Table(list(rows[0]), cells)

    def commit(self, step: int) -> None:
        row = {"step": step, **self.pending}
        if self._folder:
            if row.keys() <= set(self._columns):
                with (self._folder / METRICS).open("a", encoding="utf-8") as file:
                    self._writer(file).writerow(row)
            else:
                self._rewrite(self._folder, [*read_metrics(self._folder), row])
            self._wandb.log({**self.pending, **self._media}, step=step)
        self.pending, self._media = {}, {}

    def close(self) -> None:
        if self._folder:
            self._wandb.finish()

    def _writer(self, file: Any) -> csv.DictWriter:
        return csv.DictWriter(file, self._columns, lineterminator="\n")

    def _rewrite(self, folder: Path, rows: list[dict[str, float]]) -> None:
        self._columns = ["step", *sorted({key for row in rows for key in row} - {"step"})]
        text = io.StringIO()
        writer = self._writer(text)
        writer.writeheader()
        writer.writerows({**row, "step": int(row["step"])} for row in rows)
        write_text(folder / METRICS, text.getvalue())
