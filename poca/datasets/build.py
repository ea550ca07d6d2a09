"""`poca data build`: POCA-20k, a seeded sample of three data sets with new captions."""

import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from common.config.loading import load_config
from common.console import console
from common.errors import require, require_between
from common.io.endpoint import CallFailed, Endpoint, json_field
from common.io.files import write_text
from common.io.jobs import Journal, claim_job, require_no_failures
from common.ocr.pictures import to_pil
from common.seeds import seed_for
from common.text.characters import normalize
from common.text.fonts import default_face
from common.text.quotes import quoted_spans
from poca.benchmarks.anyword import SIDE
from poca.benchmarks.files import MAX_CHARACTERS, MAX_LINES, load_benchmark
from poca.datasets import sources
from poca.datasets.sources import Sample

SOURCES = "synthtext", "anyword", "lex"
SMALLEST_AREA = 32  # pixels of a line's polygon
INSTRUCTION = """Write a short prompt from which an image generator could draw this
picture. Describe the scene, its style and where the text is. Quote each of these texts exactly,
in double quotes, and quote nothing else: {texts}
Answer in JSON: {{"prompt": "…"}}"""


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
    identity = {"seed": config.seed, "captioner": captioner.model}
    with claim_job(Path(config.out), "dataset.json", identity) as out:
        chosen = {
            f"{source}/{sample.name}": sample
            for source in SOURCES
            for sample in _choose(source, config, *taken)
        }
        records = Journal(out / "records.jsonl")
        failures = records.fill(
            chosen, lambda s: _record(s, captioner), captioner.parallel, "captions"
        )
        require_no_failures([f"{name}: {cause}" for name, cause in failures.items()], "captions")
        rows = ({**records[name], "source": name} for name in sorted(chosen, key=seed_for))
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        write_text(out / "prompts.jsonl", "".join(lines))
    console.print(f"{len(chosen)} prompts are in {out / 'prompts.jsonl'}")


def _key(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(normalize(text[:MAX_CHARACTERS]) for text in texts)


def _choose(
    source: str, config: BuildConfig, names: set[str], texts: set[frozenset[str]]
) -> list[Sample]:
    """The usable samples with the lowest hashes, so that only those are ever held."""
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

    chosen = heapq.nsmallest(count, candidates(), lambda s: seed_for(config.seed, source, s.name))
    require(len(chosen) == count, f"{source} has {len(chosen)} usable items; lower {source}_count")
    return chosen


def _can_be_drawn(text: str, polygon: Sequence) -> bool:
    fits = normalize(text) and len(text) <= MAX_CHARACTERS and text != "###"  # an unread line
    return (
        bool(fits)
        and default_face().characters.issuperset(text)
        and _area(polygon) >= SMALLEST_AREA
    )


def _area(polygon: Sequence | np.ndarray) -> float:
    return cv2.contourArea(np.array(polygon, np.float32))


def _record(sample: Sample, captioner: Endpoint) -> dict:
    picture = to_pil(sample.picture)
    scale = np.divide(SIDE, picture.size) if sample.own_pixels else 1
    placed = [(text, (np.array(p) * scale).clip(0, SIDE - 1).round()) for text, p in sample.lines]
    lines = [(text, polygon) for text, polygon in placed if _area(polygon) >= SMALLEST_AREA / 2]
    require(lines, f"{sample.picture}: its text lies outside it")
    texts = [text for text, _ in lines]
    picture.thumbnail((2 * SIDE, 2 * SIDE), Image.Resampling.LANCZOS)
    answer = captioner.ask(picture, INSTRUCTION.format(texts=json.dumps(texts, ensure_ascii=False)))
    if not (prompt := json_field(answer, "prompt").strip()):
        raise CallFailed("the caption is empty")
    if absent := [f"“{text}”" for text in texts if text not in quoted_spans(prompt)]:
        prompt += f" It also reads {' and '.join(absent)}."
    polygons = [polygon.astype(int).tolist() for _, polygon in lines]
    return {"prompt": prompt, "text": texts, "polygons": polygons}
