"""Stroke outlines from npm's hanzi-writer-data, and the component that each stroke belongs to."""

import json
import re
import tarfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from common.errors import InputError
from idspect.lexicon.ids import Node
from idspect.lexicon.table import Lexicon

ARCHIVE = "hanzi-writer-data*.tgz"
SIDE, TOP = 1024, 900  # of the data's square, whose y runs upwards
SIDE_BY_SIDE = "⿰⿱⿲⿳"  # their parts are written one after the other
AROUND = "⿴⿵⿶⿷⿸⿹⿺"
SMALLEST_SPLIT = 5  # strokes; below it a component is named whole, as a reader of Chinese would
POINTS_PER_STROKE = 12


@dataclass(frozen=True)
class Part:
    tokens: range  # within the character's IDS
    strokes: tuple[int, ...]


@dataclass(frozen=True)
class Anatomy:
    """Coordinates are x and y in the unit square."""

    outlines: list[np.ndarray]
    medians: list[np.ndarray]  # each stroke's centre line
    parts: list[Part]

    @cached_property
    def _landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Points along the strokes, scaled to fill the unit square, and each one's part."""
        corners = np.concatenate(self.outlines)
        points = np.concatenate([_spread(median) for median in self.medians])
        owners = np.empty(len(self.medians), int)
        for number, part in enumerate(self.parts):
            owners[list(part.strokes)] = number
        return (points - corners.min(0)) / np.ptp(corners, axis=0), owners.repeat(POINTS_PER_STROKE)

    def parts_at(self, points: np.ndarray) -> np.ndarray:
        """The nearest part to each of [N, 2] places in a glyph's ink box, in any typeface."""
        landmarks, owners = self._landmarks
        return owners[((landmarks**2).sum(1) - 2 * points @ landmarks.T).argmin(1)]


def _spread(line: np.ndarray) -> np.ndarray:
    along = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
    places = np.linspace(0, along[-1], POINTS_PER_STROKE)
    return np.column_stack([np.interp(places, along, axis) for axis in line.T])


class StrokeData:
    """Empty unless `folder` holds the package's archive."""

    def __init__(self, folder: Path | None, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._entries: dict[str, dict] = {}
        self._anatomies: dict[str, Anatomy] = {}
        self.sources = sorted(folder.glob(ARCHIVE))[-1:] if folder else []
        for path in self.sources:
            try:
                with tarfile.open(path) as archive:
                    for member in archive:
                        name = re.fullmatch(r"package/(.)\.json", member.name)
                        if name and (file := archive.extractfile(member)):
                            self._entries[name[1]] = json.load(file)
            except (tarfile.TarError, EOFError, ValueError) as error:
                raise InputError(f"{path} is damaged ({error}); run `make fonts`") from None
        self.characters = frozenset(self._entries)

    def anatomy(self, character: str) -> Anatomy | None:
        if character in self._entries and character not in self._anatomies:
            entry = self._entries[character]
            # The curves are so short that their control points serve as a polygon.
            numbers = (re.findall(r"-?[\d.]+", path) for path in entry["strokes"])
            outlines = [_to_unit_square(points) for points in numbers]
            medians = [_to_unit_square(points) for points in entry["medians"]]
            strokes = tuple(range(len(medians)))
            parts = self._parts(self.lexicon.tree(character), 0, strokes, medians)
            self._anatomies[character] = Anatomy(outlines, medians, parts)
        return self._anatomies.get(character)

    def _stroke_count(self, node: Node) -> int | None:
        if entry := self._entries.get(node.name or node.token):
            return len(entry["strokes"])
        counts = [self._stroke_count(part) for part in node.parts]
        return sum(filter(None, counts)) if counts and all(counts) else None

    def _parts(
        self, node: Node, start: int, strokes: tuple[int, ...], medians: list[np.ndarray]
    ) -> list[Part]:
        """Deal the strokes out to the tree, by writing order and each component's stroke count."""
        whole = [Part(range(start, start + len(node.tokens())), strokes)]
        known = [self._stroke_count(part) for part in node.parts]
        left_over = len(strokes) - sum(filter(None, known))
        counts = [count or left_over for count in known]
        is_small = start > 0 and len(strokes) < SMALLEST_SPLIT
        if is_small or node.token not in SIDE_BY_SIDE + AROUND or known.count(None) > 1:
            return whole
        if sum(counts) != len(strokes) or min(counts) < 1:
            return whole
        if node.token in SIDE_BY_SIDE:
            ends = np.cumsum(counts)
            shares = [strokes[end - count : end] for end, count in zip(ends, counts, strict=True)]
        else:  # the frame may be written first, last or in two goes; the inside is the tightest run
            runs = [strokes[first : first + counts[1]] for first in range(counts[0] + 1)]
            inside = min(runs, key=lambda run: _area([medians[stroke] for stroke in run]))
            shares = [tuple(stroke for stroke in strokes if stroke not in inside), inside]
        parts: list[Part] = []
        for part, share in zip(node.parts, shares, strict=True):
            parts += self._parts(part, start + 1, share, medians)
            start += len(part.tokens())
        return parts


def _to_unit_square(points: list) -> np.ndarray:
    return (np.array(points, np.float32).reshape(-1, 2) * (1, -1) + (0, TOP)) / SIDE


def _area(lines: list[np.ndarray]) -> float:
    return float(np.ptp(np.concatenate(lines), axis=0).prod())
