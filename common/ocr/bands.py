"""Where a line of text runs in a picture: straight, tilted, arched or downwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from common.ocr.pictures import COLUMN_RATIO

CORE_ABOVE, SURE_ABOVE, UNCLIP = 0.3, 0.5, 1.6  # of the detector's map, as in RapidOCR
FILLED, APART_ABOVE = 0.8, 0.8  # the share of its rectangle that a plain core fills; of the map
CORE_BEND, INK_BEND = 0.5, 0.25  # of their thickness; a line that bends less counts as straight
INK_ROWS = 48
MAX_BANDS, MAX_CROP_SIDE = 1000, 16384


@dataclass(frozen=True, eq=False)
class Band:
    """A column is a line that runs downwards, so its glyphs lie on their sides in its crop."""

    spine: np.ndarray  # [K, 2]: x and y along the middle, in reading order
    thickness: float

    @classmethod
    def around(cls, polygon: Sequence[Sequence[float]] | np.ndarray, margin: float = 0) -> "Band":
        """The smallest rectangle around `polygon`."""
        corners = cv2.boxPoints(cv2.minAreaRect(np.asarray(polygon, np.float32)))
        sides = sorted(corners[1:3] - corners[:2], key=lambda side: abs(side[1]) - abs(side[0]))
        (level, steep), (width, height) = sides, np.linalg.norm(sides, axis=1) + 2 * margin
        way, length, thickness = level * np.copysign(1, level[0]), width, height
        if height >= COLUMN_RATIO * width:
            way, length, thickness = steep * np.copysign(1, steep[1]), height, width
        way = way / np.linalg.norm(way) if way.any() else np.array([1, 0])
        return cls(corners.mean(0) + np.outer([-0.5, 0.5], way * max(length, 1)), max(thickness, 1))

    @cached_property
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        """For each point of the spine, how far along it lies, and the direction there."""
        ways = np.gradient(self.spine, axis=0)
        distances = np.linalg.norm(np.diff(self.spine, axis=0), axis=1).cumsum()
        return np.r_[0, distances], ways / np.linalg.norm(ways, axis=1, keepdims=True)

    @property
    def length(self) -> float:
        return float(self._knots[0][-1])

    @property
    def is_column(self) -> bool:
        across, down = self.spine[-1] - self.spine[0]
        return bool(down > abs(across))

    def direction(self, along: np.ndarray) -> np.ndarray:
        distances, ways = self._knots
        return np.stack([np.interp(along, distances, axis) for axis in ways.T], -1)

    def points(self, along: np.ndarray, across: np.ndarray | float) -> np.ndarray:
        """[..., 2]: from places in the crop to places in the picture."""
        middle = np.stack([np.interp(along, self._knots[0], axis) for axis in self.spine.T], -1)
        downwards = self.direction(along)[..., ::-1] * (-1, 1)
        return middle + downwards * (np.asarray(across)[..., None] - self.thickness / 2)

    @cached_property
    def outline(self) -> np.ndarray:
        """A polygon, clockwise from the start of the upper edge."""
        along = self._knots[0]
        return np.vstack([self.points(along, 0), self.points(along[::-1], self.thickness)])

    @cached_property
    def _bounds(self) -> tuple[int, int, int, int]:
        return bounds(self.outline)

    def holds(self, point: np.ndarray) -> bool:
        return cv2.pointPolygonTest(self.outline.astype(np.float32), point.tolist(), False) >= 0

    def overlaps(self, other: "Band") -> bool:
        """Whether the two have much of the smaller one's middle in common."""
        (left, top, right, bottom), (x0, y0, x1, y1) = self._bounds, other._bounds
        if left > x1 or x0 > right or top > y1 or y0 > bottom:
            return False
        small, large = sorted((self, other), key=lambda band: band.length * band.thickness)
        along = small.length * np.array([0.25, 0.5, 0.75])
        return any(map(large.holds, small.points(along, small.thickness / 2)))

    def crop(self, picture: np.ndarray) -> np.ndarray:
        """[thickness, length, 3], straightened."""
        along, across = (
            (np.arange(count := min(max(round(side), 1), MAX_CROP_SIDE)) + 0.5) * side / count
            for side in (self.length, self.thickness)
        )
        edges = np.stack([self.points(along, edge) for edge in across[[0, -1]]]) - 0.5
        low = np.minimum(edges.min((0, 1)) - 2, np.array(picture.shape[1::-1]) - 1).clip(0)
        (left, top), (right, bottom) = low.astype(int), edges.max((0, 1)).clip(0).astype(int) + 4
        first, last = (edges - (left, top)).astype(np.float32)  # remap takes no huge picture
        shares = np.linspace(0, 1, len(across), dtype=np.float32)[:, None, None]
        places, part = first + shares * (last - first), picture[top:bottom, left:right]
        return cv2.remap(part, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    def moved(self, scale: float, shift: Sequence[float]) -> "Band":
        return Band(self.spine * scale + shift, self.thickness * scale)

    def along_ink(self, crop: np.ndarray) -> "Band | None":
        """The detector mostly draws a rectangle around an arch. This follows the edges in it."""
        scale = INK_ROWS / len(crop)
        if len(self.spine) > 2 or crop.shape[1] < 1.5 * len(crop) or scale > 2:
            return None
        small = cv2.resize(crop, None, fx=scale, fy=scale)
        edges = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max(2)
        across, along = np.nonzero(cv2.threshold(edges, 0, 1, cv2.THRESH_OTSU)[1])
        if len(along) < 100 or np.ptp(along) < INK_ROWS:
            return None
        step = len(along) // 2000 + 1
        return _arch(self.points(along[::step] / scale, across[::step] / scale), self, False)

    def other_ways(self) -> list["Band"]:
        """What a column may be instead: a line that runs upwards, or one narrow glyph."""
        across = self.points(np.full(2, self.length / 2), np.array([self.thickness, 0]))
        is_short = bool(self.length < 3 * self.thickness)
        return [Band(self.spine[::-1], self.thickness), *[Band(across, self.length)] * is_short]


def bounds(points: np.ndarray) -> tuple[int, int, int, int]:
    """x0, y0, x1, y1 around the points [N, 2]."""
    x0, y0, x1, y1 = map(round, np.r_[points.min(0), points.max(0)].clip(0).tolist())
    return x0, y0, x1, y1


def find_bands(textness: np.ndarray, above: float = CORE_ABOVE) -> list[Band]:
    """From the detector's map [H, W], in which each line is shrunk to its core."""
    cores = cv2.dilate((textness > above).astype(np.uint8), np.ones((2, 2), np.uint8))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(cores)
    bands = []
    for label in range(1, min(count, MAX_BANDS + 1)):
        left, top, width, height, _ = boxes[label]
        window = np.s_[top : top + height, left : left + width]
        inside = labels[window] == label
        if min(width, height) <= 3 or textness[window][inside].mean() < SURE_ABOVE:
            continue
        core = np.argwhere(inside)[:, ::-1]
        tight = Band.around(core)
        is_ragged = len(core) < FILLED * tight.length * tight.thickness
        is_long = tight.length >= COLUMN_RATIO * tight.thickness
        found = [arch] if is_ragged and is_long and (arch := _arch(core, tight)) else []
        if is_ragged and not found and above < APART_ABOVE:  # lines may touch at their faint edges
            parts = find_bands(textness[window] * inside, APART_ABOVE)
            found = parts if len(parts) > 1 and not _in_one_row(parts, tight) else []
        if not is_long:  # a lone glyph's blob has no direction
            core = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width - 1, height - 1)
            tight = Band.around(core)
        found = found or [Band.around(core, _margin(tight.length, tight.thickness))]
        bands += [band.moved(1, (left, top)) for band in found]
    return bands


def _in_one_row(parts: Sequence[Band], whole: Band) -> bool:
    across = whole.direction(np.array(0))[::-1] * (-1, 1)
    return np.ptp([part.spine.mean(0) @ across for part in parts]) < whole.thickness / 3


def _margin(length: float, thickness: float) -> float:
    return UNCLIP * length * thickness / (2 * (length + thickness))


def _arch(points: np.ndarray, chord: Band, is_core: bool = True) -> Band | None:
    """Along the pixels [N, 2] of a core or of ink, if they bend."""
    way = chord.direction(np.array(0))
    frame = np.array([way, way[::-1] * (-1, 1)])
    along, across = ((points - chord.spine[0]) @ frame.T).T
    curve = np.polynomial.Polynomial.fit(along, across, 4 if is_core and len(points) > 400 else 2)
    offsets = (across - curve(along)) / np.hypot(1, curve.deriv()(along))
    thickness = float(np.ptp(np.percentile(offsets, [1, 99])))
    # Its ends are cut on a slant, so they are continued along the tangent.
    places = np.linspace(along.min() + thickness / 2, along.max() - thickness / 2, 15)
    least_bend = CORE_BEND if is_core else INK_BEND
    if np.ptp(along) < 3 * thickness or np.ptp(curve(places)) <= least_bend * thickness:
        return None
    spine = np.column_stack([places, curve(places)]) @ frame + chord.spine[0]
    margin = _margin(len(points) / max(thickness, 1), thickness) if is_core else thickness / 5
    ways = spine[[0, -1]] - spine[[1, -2]]
    ends = spine[[0, -1]] + ways / np.linalg.norm(ways, axis=1)[:, None] * (thickness / 2 + margin)
    return Band(np.vstack([ends[0], spine, ends[1]]), thickness + 2 * margin)
