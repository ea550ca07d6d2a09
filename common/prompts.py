"""Prompt records: what to draw, and the text that must be legible in it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.errors import InputError, require
from common.seeds import seed_for
from common.tables import Row, load_records, parse_json
from common.text import normalize, quoted_spans

Polygon = tuple[tuple[float, float], ...]
MAX_PROMPT_LENGTH = 20_000  # characters, of a prompt and of its target
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Prompt:
    prompt: str
    text: tuple[str, ...]  # one string per region
    polygons: tuple[Polygon, ...] | None = None  # one per region, in pixels

    @classmethod
    def from_row(cls, row: Row) -> "Prompt":
        text = target_of(row)
        return cls(row["prompt"].strip(), text, _polygons(row.get("polygons"), len(text)))

    def scaled(self, across: float, down: float) -> "Prompt":
        polygons = self.polygons and tuple(
            tuple((x * across, y * down) for x, y in polygon) for polygon in self.polygons
        )
        return Prompt(self.prompt, self.text, polygons)

    def to_json(self) -> str:
        polygons = {"polygons": self.polygons} if self.polygons else {}
        return json.dumps(
            {"prompt": self.prompt, "text": self.text, **polygons}, ensure_ascii=False
        )


def target_of(row: Row) -> tuple[str, ...]:
    """`text` or `target`, else every quoted span of `prompt`."""
    text, target = as_regions(row.get("text")), as_regions(row.get("target"))
    require(not text or not target or text == target, "`text` and `target` differ; keep one")
    prompt = _checked(str(row.get("prompt") or ""))
    regions = text or target or tuple(quoted_spans(prompt))
    require(regions, "no target: give `text`, or put the words to write in quotes")
    return regions


def as_regions(text: Any) -> tuple[str, ...]:
    """A list of strings, or a string with a region on each line."""
    if isinstance(text, str) and text.startswith('["'):  # a list in a CSV cell
        text = _json_cell(text, "text")
    text = [] if text is None else text.split("\n") if isinstance(text, str) else text
    require(
        isinstance(text, list | tuple) and all(isinstance(region, str) for region in text),
        "`text` must be a string or a list of strings",
    )
    _checked("".join(text))
    return tuple(region.strip() for region in text if normalize(region))


def _checked(text: str) -> str:
    require(len(text) <= MAX_PROMPT_LENGTH, f"over {MAX_PROMPT_LENGTH} characters")
    require(not _SURROGATE.search(text), "half of a character, as left by a cut-off \\u escape")
    return text


def _json_cell(cell: str, name: str) -> Any:
    try:
        return parse_json(cell)
    except (ValueError, RecursionError):
        raise InputError(f"`{name}` is not a valid JSON list") from None


def _polygons(value: Any, regions: int) -> tuple[Polygon, ...] | None:
    if not value:
        return None
    value = _json_cell(value, "polygons") if isinstance(value, str) else value
    try:
        polygons = tuple(tuple((float(x), float(y)) for x, y in points) for points in value)
    except (TypeError, ValueError):
        raise InputError("`polygons` must hold one list of [x, y] points per text") from None
    require(len(polygons) == regions, f"{len(polygons)} polygons for {regions} texts")
    require(
        all(len(p) >= 3 and math.isfinite(sum(map(sum, p))) for p in polygons),
        "a polygon needs at least three finite points",
    )
    return polygons


def load_prompts(path: Path, prepare: Callable[[Prompt], Prompt] = lambda p: p) -> list[Prompt]:
    """`prepare` may complete a record or refuse it; its error then names the row too."""
    return load_records(path, "prompt", lambda row: prepare(Prompt.from_row(row)))


def targets_in(prompts: Sequence[Prompt]) -> set[str]:
    return {normalize(line) for prompt in prompts for line in prompt.text}


def hold_out(prompts: Sequence[Prompt], count: int) -> tuple[list[Prompt], list[Prompt]]:
    """Training prompts, and about `count` others that share no line of text with them.

    The split depends on the texts alone, so runs with different seeds are comparable.
    """
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(targets_in(prompts))
    for prompt in prompts:
        for line in prompt.text[1:]:
            linked.merge(normalize(prompt.text[0]), normalize(line))
    families = defaultdict(list)
    for index, prompt in enumerate(prompts):
        families[linked[normalize(prompt.text[0])]].append(index)
    require(
        len(families) > 1,
        "all prompts are linked by shared text, so none can be held out; name eval_prompts",
    )
    ordered = sorted(families.values(), key=lambda family: seed_for(prompts[family[0]].text))
    held: set[int] = set()
    for family in ordered[:-1]:
        if len(held) + len(family) <= count:
            held.update(family)
    smallest = min(ordered, key=len)
    held = held or set(smallest)
    training = [prompt for index, prompt in enumerate(prompts) if index not in held]
    return training, [prompts[index] for index in sorted(held)]
