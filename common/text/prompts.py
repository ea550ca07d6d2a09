"""Prompt records: what to draw, and the text that must be legible in it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from common.errors import InputError, require
from common.io.tables import Row, TypedNumber, load_records
from common.seeds import seed_for
from common.text.characters import normalize
from common.text.targets import json_cell, target_of

Polygon = tuple[tuple[float, float], ...]
MAX_SIDE = 16_384  # pixels
_COLUMNS = "prompt", "text", "target", "polygons", "width", "height", "negative_prompt"


@dataclass(frozen=True, slots=True)
class Prompt:
    prompt: str
    text: tuple[str, ...] = ()  # one string per region; none for a picture without text
    polygons: tuple[Polygon, ...] | None = None  # one per region, in pixels
    width: int | None = None  # given together with the height; None is the run's choice
    height: int | None = None
    negative_prompt: str | None = None  # None is the generator's
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the other columns

    @classmethod
    def from_row(cls, row: Row, needs_text: bool = True) -> "Prompt":
        text = target_of(row, required=needs_text)
        width, height = (_side(row.get(name), name) for name in ("width", "height"))
        require(bool(width) == bool(height), "give both `width` and `height`, or neither")
        negative = row.get("negative_prompt") or None
        require(isinstance(negative, str | None), "`negative_prompt` must be a string")
        polygons = _polygons(row.get("polygons"), len(text))
        metadata = {k: _plain(value) for k, value in row.items() if k and k not in _COLUMNS}
        return cls(row["prompt"].strip(), text, polygons, width, height, negative, metadata)

    @property
    def size(self) -> tuple[int, int] | None:
        """Width and height."""
        return (self.width, self.height) if self.width and self.height else None

    def scaled(self, across: float, down: float) -> "Prompt":
        polygons = self.polygons and tuple(
            tuple((x * across, y * down) for x, y in polygon) for polygon in self.polygons
        )
        return replace(self, polygons=polygons)

    def to_json(self) -> str:
        """A row that gives this record again. A field that is not set leaves no trace in it."""
        optional = {name: getattr(self, name) for name in _COLUMNS[3:] if getattr(self, name)}
        row = {"prompt": self.prompt, "text": self.text, **optional}
        return json.dumps(
            row | dict(sorted(self.metadata.items())), ensure_ascii=False, default=str
        )


def _plain(value: Any) -> Any:
    """JSON's numbers were kept as typed, for the sake of targets."""
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return json.loads(value) if isinstance(value, TypedNumber) else value


def _side(value: Any, name: str) -> int | None:
    if value is None or value == "":
        return None
    pixels = re.fullmatch(r"\s*(\d{1,5})(\.0*)?\s*", str(value))  # pandas writes 512.0
    if not pixels or not 0 < int(pixels[1]) <= MAX_SIDE:
        raise InputError(f"`{name}` must be a whole number of pixels, from 1 to {MAX_SIDE}")
    return int(pixels[1])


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


def load_prompts(
    path: Path, prepare: Callable[[Prompt], Prompt] = lambda p: p, needs_text: bool = True
) -> list[Prompt]:
    """`prepare` may complete a record or refuse it; its error then names the row too."""
    return load_records(path, "prompt", lambda row: prepare(Prompt.from_row(row, needs_text)))


def targets_in(prompts: Sequence[Prompt]) -> set[str]:
    """What a held-out prompt must not share with a training one."""
    return {normalize(line) for prompt in prompts for line in prompt.text or [prompt.prompt]}


def hold_out(prompts: Sequence[Prompt], count: int) -> tuple[list[Prompt], list[Prompt]]:
    """Training prompts, and about `count` others that share no line of text with them.

    The split depends on the texts alone, so runs with different seeds are comparable. A prompt
    without text is known by its words.
    """
    from scipy.cluster.hierarchy import DisjointSet

    marks = [prompt.text or (prompt.prompt,) for prompt in prompts]
    linked = DisjointSet(targets_in(prompts))
    for first, *others in marks:
        for line in others:
            linked.merge(normalize(first), normalize(line))
    families = defaultdict(list)
    for index, lines in enumerate(marks):
        families[linked[normalize(lines[0])]].append(index)
    require(
        len(families) > 1,
        "all prompts are linked by shared text, so none can be held out; name eval_prompts",
    )
    ordered = sorted(families.values(), key=lambda family: seed_for(marks[family[0]]))
    held: set[int] = set()
    for family in ordered[:-1]:
        if len(held) + len(family) <= count:
            held.update(family)
    smallest = min(ordered, key=len)
    held = held or set(smallest)
    training = [prompt for index, prompt in enumerate(prompts) if index not in held]
    return training, [prompts[index] for index in sorted(held)]
