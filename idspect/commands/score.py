"""`idspect score`: many pictures, from a folder or a manifest."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from PIL import Image
from rich.progress import track

from common.console import console
from common.errors import InputError, require
from common.io.files import check_is_no_input, streamed
from common.ocr.pictures import SUFFIXES, to_pil
from idspect.judge.inspector import PICTURES_PER_BATCH, Inspector
from idspect.judge.results import Report
from idspect.lexicon.table import load_lexicon
from idspect.manifests import Item, read_folder, read_manifest
from idspect.reports.html import Inspected, write_html
from idspect.reports.rows import row_writer

Result = TypeVar("Result")
PIXELS_PER_BATCH = 32_000_000


def _judged(
    judge: Callable[[list[Image.Image], list], list[Result]], items: Sequence[Item]
) -> Iterator[tuple[Item, Result | InputError]]:
    """A picture that cannot be read gets its error, and does not stop the others."""
    for batch in _opened(track(items, f"scoring {len(items)} pictures", console=console)):
        readable = [(item, picture) for item, picture in batch if isinstance(picture, Image.Image)]
        results = iter(judge([p for _, p in readable], [item.text for item, _ in readable]))
        for item, picture in batch:
            yield item, picture if isinstance(picture, InputError) else next(results)


def _opened(items: Iterable[Item]) -> Iterator[list[tuple[Item, Image.Image | InputError]]]:
    """In batches, which hold fewer pictures when those are large."""
    batch: list[tuple[Item, Image.Image | InputError]] = []
    for item in items:
        try:
            batch.append((item, to_pil(item.image)))
        except InputError as error:
            batch.append((item, InputError(str(error))))  # without the frames that hold pixels
        pixels = sum(p.width * p.height for _, p in batch if isinstance(p, Image.Image))
        if len(batch) == PICTURES_PER_BATCH or pixels >= PIXELS_PER_BATCH:
            yield batch
            batch = []
    yield batch


def _write_lines(
    inspector: Inspector, items: Sequence[Item], output: Path | None
) -> tuple[list[float], list[str]]:
    """Line by line, so that an interrupted run keeps what it has scored."""
    rewards, errors = [], []
    as_csv = bool(output and output.suffix.lower() == ".csv")
    encoding = "utf-8-sig" if as_csv else "utf-8"  # without a BOM, Excel garbles Chinese
    with streamed(output, encoding) if output else nullcontext(sys.stdout) as file:
        write = row_writer(file, as_csv)
        for item, result in _judged(inspector.score, items):
            row: dict = {"image": str(item.image), "text": item.text, "reward": None}
            if isinstance(result, InputError):
                row["error"] = str(result)
                errors.append(str(result))
            else:
                row["reward"] = result
                rewards.append(result)
            write(row)
            file.flush()
    return rewards, errors


def _write_page(
    inspector: Inspector, items: Sequence[Item], output: Path
) -> tuple[list[float], list[str]]:
    results = list(_judged(inspector.inspect_all, items))
    inspected = [Inspected(x.image, x.text, r) for x, r in results if isinstance(r, Report)]
    errors = [str(result) for _, result in results if isinstance(result, InputError)]
    write_html(output, inspected, errors, load_lexicon(inspector.lexicon))
    return [entry.report.reward or 0 for entry in inspected], errors


def score(
    inspector: Inspector,
    source: Path,
    text: Sequence[str],
    prompts: Path | None,
    output: Path | None,
) -> None:
    if source.is_dir():
        items = read_folder(source, text, prompts)
    else:
        require(source.suffix.lower() not in SUFFIXES, "for one picture, use `idspect inspect`")
        items = read_manifest(source)
        require(
            not text and not prompts, "a manifest has its own targets: drop --text and --prompts"
        )
    if output:
        require(
            output.suffix.lower() in (".jsonl", ".csv", ".html"),
            f"{output}: end it in .jsonl, .csv or .html",
        )
        check_is_no_input(output, [source, prompts])
    if output and output.suffix.lower() == ".html":
        rewards, errors = _write_page(inspector, items, output)
    else:
        rewards, errors = _write_lines(inspector, items, output)
    if rewards:
        console.print(f"mean reward {fmean(rewards):.3f} over {len(rewards)} pictures")
    require(not errors, "\n".join([f"{len(errors)} pictures could not be read:", *errors]))
