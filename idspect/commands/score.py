"""`idspect score`: many pictures, from a folder or a manifest, and the gate."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

import numpy as np
from rich.progress import track

from common.console import console
from common.errors import InputError, require
from common.io.files import check_is_no_input, streamed
from common.io.jobs import Journal
from common.io.provenance import fingerprint, key_of
from common.ocr.pictures import SUFFIXES, to_array
from idspect.judge.inspector import PICTURES_PER_BATCH, Inspector
from idspect.judge.results import Report
from idspect.judge.scripts import check_can_judge
from idspect.lexicon.table import Lexicon, load_lexicon
from idspect.manifests import Item, read_folder, read_manifest
from idspect.reports.html import Inspected, write_html
from idspect.reports.rows import as_row, row_writer

PIXELS_PER_BATCH = 32_000_000
LISTED_PICTURES = 10
Result = Report | InputError


def inspected(inspector: Inspector, items: Sequence[Item]) -> Iterator[Result]:
    """A picture that cannot be judged gets its error, and does not stop the others."""
    for batch in _opened(track(items, f"scoring {len(items)} pictures", console=console)):
        readable = [(item, picture) for item, picture in batch if isinstance(picture, np.ndarray)]
        texts = [item.text or None for item, _ in readable]
        reports = iter(inspector.inspect_all([picture for _, picture in readable], texts))
        for _, picture in batch:
            yield picture if isinstance(picture, InputError) else next(reports)


def _opened(items: Iterable[Item]) -> Iterator[list[tuple[Item, np.ndarray | InputError]]]:
    """In batches, which hold fewer pictures when those are large."""
    batch: list[tuple[Item, np.ndarray | InputError]] = []
    for item in items:
        try:
            check_can_judge(item.image, item.text)
            batch.append((item, to_array(item.image)))
        except InputError as error:
            batch.append((item, InputError(str(error))))  # without the frames that hold pixels
        pixels = sum(p.size // 3 for _, p in batch if isinstance(p, np.ndarray))
        if len(batch) == PICTURES_PER_BATCH or pixels >= PIXELS_PER_BATCH:
            yield batch
            batch = []
    yield batch


def _remembered(inspector: Inspector, items: Sequence[Item], output: Path) -> Iterator[Result]:
    """What an interrupted command had scored is kept, if judge, picture and target are the same."""
    output.parent.mkdir(parents=True, exist_ok=True)
    journal = Journal(_journal_of(output))
    judge = asdict(inspector), fingerprint(*inspector.sources()), version("poca-idspect")

    def key(item: Item) -> str:
        with suppress(OSError):
            status = item.image.stat()
            return key_of([judge, item, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
        return ""

    keys = list(map(key, items))
    known = {key for key in keys if key in journal}
    results = inspected(inspector, [x for x, k in zip(items, keys, strict=True) if k not in known])
    for name in keys:
        result = Report.from_json(journal[name]) if name in known else next(results)
        if name not in known and isinstance(result, Report):
            journal.note(name, asdict(result))
        yield result


def _journal_of(output: Path) -> Path:
    return output.with_name(f".{output.name}.journal")


def _write_lines(
    results: Iterable[tuple[Item, Result]], output: Path | None
) -> Iterator[tuple[Item, Result]]:
    """Line by line, so that an interrupted run shows what it has scored."""
    as_csv = bool(output and output.suffix.lower() == ".csv")
    encoding = "utf-8-sig" if as_csv else "utf-8"  # without a BOM, Excel garbles Chinese
    with streamed(output, encoding) if output else nullcontext(sys.stdout) as file:
        write = row_writer(file, as_csv)
        for item, result in results:
            write(as_row(item, result))
            file.flush()
            yield item, result


def _write_page(
    results: Iterable[tuple[Item, Result]], output: Path, lexicon: Lexicon
) -> list[tuple[Item, Result]]:
    results = list(results)
    entries = [Inspected(x.image, x.text, r) for x, r in results if isinstance(r, Report)]
    errors = [str(result) for _, result in results if isinstance(result, InputError)]
    write_html(output, entries, errors, lexicon)
    return results


def score(
    inspector: Inspector,
    source: Path,
    text: Sequence[str],
    prompts: Path | None,
    output: Path | None,
    fail_under: float | None = None,
    require_pass: bool = False,
) -> None:
    require(0 <= (fail_under or 0) <= 1, f"--fail-under must be from 0 to 1, not {fail_under}")
    if source.is_dir():
        items = read_folder(source, text, prompts)
    else:
        require(source.suffix.lower() not in SUFFIXES, "for one picture, use `idspect inspect`")
        items = read_manifest(source, needs_targets=False)
        require(
            not text and not prompts, "a manifest has its own targets: drop --text and --prompts"
        )
    if output:
        require(
            output.suffix.lower() in (".jsonl", ".csv", ".html"),
            f"{output}: end it in .jsonl, .csv or .html",
        )
        check_is_no_input(output, [source, prompts])
    if untargeted := sum(not item.text for item in items):
        console.print(f"{untargeted} pictures have no target: only their glyphs' form is judged")
    scored = _remembered(inspector, items, output) if output else inspected(inspector, items)
    results: Iterable[tuple[Item, Result]] = zip(items, scored, strict=True)
    if output and output.suffix.lower() == ".html":
        results = _write_page(results, output, load_lexicon(inspector.lexicon))
    else:
        results = _write_lines(results, output)

    rewards, passed, errors, short = [], [], [], []
    for item, result in results:  # a report is large, so none is kept
        if isinstance(result, InputError):
            errors.append(str(result))
            continue
        rewards += [] if result.reward is None else [result.reward]
        passed.append(result.passed)
        if result.rating < (fail_under or 0) or (require_pass and not result.passed):
            short.append(str(item.image))
    if output:
        _journal_of(output).unlink()
    _conclude(rewards, passed, errors, short)


def _conclude(
    rewards: list[float], passed: list[bool], errors: list[str], short: list[str]
) -> None:
    if rewards:
        console.print(f"mean reward {fmean(rewards):.3f} over {len(rewards)} pictures")
    console.print(f"{sum(passed)} of {len(passed)} pictures pass")
    require(not errors, "\n".join([f"{len(errors)} pictures could not be judged:", *errors]))
    if short:
        listed = [*short[:LISTED_PICTURES], *["…"] * (len(short) > LISTED_PICTURES)]
        console.print(f"{len(short)} pictures fall short:", *listed, sep="\n", style="red")
        raise SystemExit(1)
