"""`poca data build`: POCA-20k, a seeded sample of three data sets with new captions."""

import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from common.config.loading import load_config
from common.console import console
from common.errors import require, require_between
from common.io.endpoint import Endpoint
from common.io.files import write_keeping_old
from common.io.jobs import Journal, claim_job
from common.seeds import seed_for
from common.text.characters import normalize
from common.text.fonts import default_face
from poca.benchmarks.files import MAX_CHARACTERS, MAX_LINES, load_benchmark
from poca.datasets import sources
from poca.datasets.captions import SMALLEST_AREA, area, caption_samples
from poca.datasets.sources import Sample

SOURCES = "synthtext", "anyword", "lex"


@dataclass
class BuildConfig:
    out: str = "runs/poca-20k"
    seed: int = 0
    synthtext: str | None = None  # the folder with gt.mat
    anyword: str | None = None
    lex: str | None = None
    synthtext_count: int = 5000
    anyword_count: int = 10_000
    lex_count: int = 5000
    lex_column: str = "image"
    benchmarks: list[str] | None = None  # their files; whatever is in them is kept out
    captioner: Endpoint | None = None

    def __post_init__(self) -> None:
        require_between(self, 0, 10**7, *(f"{name}_count" for name in SOURCES))
        for name in SOURCES:
            folder, count = getattr(self, name), getattr(self, f"{name}_count")
            require(
                not count or (folder and Path(folder).is_dir()),
                f"{name} must be the folder of a local copy, or else set {name}_count=0",
            )
        require(self.benchmarks is not None, "name the benchmarks=[FILE,…] to keep out, or []")
        require(self.captioner, "name captioner.url and captioner.model; pictures are sent there")


def build(arguments: Sequence[str]) -> None:
    config = load_config(BuildConfig, arguments, "data")
    captioner = config.captioner
    assert captioner
    cases = [case for file in config.benchmarks or () for case in load_benchmark(Path(file)).cases]
    taken = (
        {case.name for case in cases if case.prompt.polygons},
        {_key(c.prompt.text) for c in cases},
    )
    origin = {"seed": config.seed, "captioner": captioner.model}
    counts = {source: getattr(config, f"{source}_count") for source in SOURCES}
    with claim_job(Path(config.out), "dataset.json", origin) as out:
        queues = {source: _choose(source, config, *taken) for source in SOURCES}
        records = caption_samples(queues, counts, captioner, Journal(out / "records.jsonl"))
        rows = ({**records[name], "source": name} for name in sorted(records, key=seed_for))
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        if earlier := write_keeping_old(out / "prompts.jsonl", "".join(lines)):
            console.print(f"The set has changed; the earlier one is now {earlier}")
    console.print(f"{len(records)} prompts are in {out / 'prompts.jsonl'}")


def _key(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(normalize(text[:MAX_CHARACTERS]) for text in texts)


def _choose(
    source: str, config: BuildConfig, names: set[str], texts: set[frozenset[str]]
) -> list[Sample]:
    """The usable samples with the lowest hashes, and some to spare. Only those are ever held."""
    if not (count := getattr(config, f"{source}_count")):
        return []
    console.print(f"Reading {source}")
    extra = (config.lex_column, Path(config.out) / "lex") if source == "lex" else ()

    def candidates() -> Iterator[Sample]:
        for sample in getattr(sources, source)(Path(getattr(config, source)), *extra):
            written = [text for text, _ in sample.lines]
            if Path(sample.name).name.split(".")[0] not in names and _key(written) not in texts:
                lines = [line for line in sample.lines if _can_be_drawn(*line)][:MAX_LINES]
                if lines and _key(text for text, _ in lines) not in texts:
                    yield sample._replace(lines=lines)

    kept = count + count // 2 + 5
    chosen = heapq.nsmallest(kept, candidates(), lambda s: seed_for(config.seed, source, s.name))
    require(len(chosen) >= count, f"{source} has {len(chosen)} usable items; lower {source}_count")
    return chosen


def _can_be_drawn(text: str, polygon: Sequence) -> bool:
    fits = normalize(text) and len(text) <= MAX_CHARACTERS and text != "###"  # an unread line
    return (
        bool(fits) and default_face().characters.issuperset(text) and area(polygon) >= SMALLEST_AREA
    )
