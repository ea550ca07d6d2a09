"""Prompt records: what to draw, and the text that must be legible in it."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.errors import InputError, require
from common.io.tables import Row, load_records
from common.seeds import seed_for
from common.text.characters import normalize
from common.text.targets import json_cell, target_of

Polygon = tuple[tuple[float, float], ...]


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


def _polygons(value: Any, regions: int) -> tuple[Polygon, ...] | None:
    if not value:
        return None
    value = json_cell(value, "polygons") if isinstance(value, str) else value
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
