"""What goes wrong in a glyph. Each function gives None where its damage would not show.

A damaged glyph is labelled with what it now spells, the harmed component being FAULT. Its intact
IDS would teach the reader to forgive it.
"""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from common.seeds import pick
from idspect.lexicon.ids import FAULT, Node
from idspect.lexicon.table import Lexicon
from idspect.synth.faces import EM, Fault, Glyph
from idspect.synth.sketches import ZOOM, Sketch

SIZE = ZOOM * EM  # pixels of a sketch's em
VISIBLE = 0.025  # of the ink must change
MAX_STRETCH = 0.35  # as a logarithm, of a borrowed component
Harm = tuple[np.ndarray, np.ndarray]  # the new ink, and the place that was harmed


def _missing(sketch: Sketch, rng: np.random.Generator) -> Harm:
    stroke, rest = sketch.split_off_stroke(rng)
    return rest, stroke


def _displaced(sketch: Sketch, rng: np.random.Generator) -> Harm:
    stroke, rest = sketch.split_off_stroke(rng)
    return np.maximum(rest, _moved(sketch, stroke, rng, 0.14, 0.3)), stroke


def _extra(sketch: Sketch, rng: np.random.Generator) -> Harm:
    stroke, _ = sketch.split_off_stroke(rng)
    added = _moved(sketch, stroke if rng.random() < 0.7 else stroke.T, rng, 0.1, 0.4)
    return np.maximum(sketch.ink, added), cv2.subtract(added, sketch.ink)


def _broken(sketch: Sketch, rng: np.random.Generator) -> Harm:
    stroke, rest = sketch.split_off_stroke(rng)
    points = np.argwhere(stroke > 127)
    if len(points):
        middle = np.argsort(np.linalg.norm(points - points.mean(0), axis=1))[: len(points) // 3 + 1]
        gap = _disc(stroke, points[rng.choice(middle)], rng.uniform(0.07, 0.13))
        return np.where(gap, rest, sketch.ink), stroke * gap
    return sketch.ink, stroke


def _merged(sketch: Sketch, rng: np.random.Generator) -> Harm:
    """Neighbouring strokes run together, as a blot or as a smear."""
    ink, reach = sketch.ink, int(rng.uniform(0.1, 0.22) * SIZE)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach | 1, reach | 1))
    filled = cv2.morphologyEx(ink, cv2.MORPH_CLOSE, kernel)
    gaps = np.argwhere(cv2.subtract(filled, ink) > 127)
    if not len(gaps):
        return ink, np.zeros_like(ink)
    patch = _disc(ink, gaps[rng.integers(len(gaps))], rng.uniform(0.1, 0.24))
    if rng.random() < 0.4:
        filled = cv2.GaussianBlur(np.maximum(ink, filled // 3 * 2), (0, 0), reach / 4)
    weight = cv2.blur(patch.astype(np.float32), (5, 5))
    return cv2.blendLinear(ink, filled, 1 - weight, weight), cv2.absdiff(filled, ink) * patch


def _disc(like: np.ndarray, centre: np.ndarray, ems: float) -> np.ndarray:
    return cv2.circle(np.zeros_like(like), centre[::-1].tolist(), round(ems * SIZE), 1, -1)


def _moved(
    sketch: Sketch, stroke: np.ndarray, rng: np.random.Generator, least: float, most: float
) -> np.ndarray:
    """Across its own direction, since a slide along it hardly shows; and within the glyph's box."""
    points = np.argwhere(stroke > 127)[:, ::-1]
    if len(points) < 2:
        return stroke
    across = np.linalg.eigh(np.cov(points.T))[1][:, 0] + rng.normal(0, 0.3, 2)
    shift = across / np.linalg.norm(across) * rng.uniform(least, most) * SIZE * rng.choice([-1, 1])
    low, high = np.reshape(sketch.box, (2, 2)) * ZOOM
    least_shift, most_shift = low - points.min(0), high - points.max(0)
    if ((shift < least_shift) | (shift > most_shift)) @ np.abs(across) > 0.7:
        shift = -shift
    warp = cv2.getRotationMatrix2D(points.mean(0).tolist(), pick(rng, [0, rng.normal(0, 25)]), 1)
    warp[:, 2] += shift.clip(least_shift, most_shift)
    return cv2.warpAffine(np.ascontiguousarray(stroke), warp, stroke.shape)


STROKE_DAMAGE: dict[str, Callable[[Sketch, np.random.Generator], Harm]] = {
    "missing": _missing,
    "extra": _extra,
    "merged": _merged,
    "broken": _broken,
    "displaced": _displaced,
}
SWAPPED, INVENTED = "swapped", "invented"
KINDS = (*STROKE_DAMAGE, SWAPPED, INVENTED)


def harm_strokes(
    sketch: Sketch, kinds: list[str], lexicon: Lexicon, rng: np.random.Generator
) -> Glyph | None:
    """One harm of each of `kinds`."""
    harmed, places = sketch, []
    for kind in kinds:
        ink, place = STROKE_DAMAGE[kind](harmed, rng)
        changed = cv2.absdiff(ink, harmed.ink) > 100
        if changed.sum() < VISIBLE * (sketch.ink > 100).sum() or not (place > 100).any():
            return None
        if ink.sum() < sketch.ink.sum() / 3:
            return None
        harmed = Sketch(sketch.character, ink, sketch.box, None)
        places.append(place > 100)
    if not sketch.anatomy:
        return harmed.glyph(fault=Fault(kinds[0], None))
    tokens = list(lexicon.tokens(sketch.character))
    numbers = {np.bincount(sketch.parts_under(place)).argmax() for place in places}
    for number in sorted(numbers, reverse=True):
        span = sketch.anatomy.parts[number].tokens
        tokens[span.start : span.stop] = [FAULT]
    return harmed.glyph(fault=Fault(kinds[0], tokens))


def swap(sketch: Sketch, lexicon: Lexicon) -> Glyph | None:
    """The two halves of a ⿰ or ⿱ glyph change places."""
    if not (halves := _halves(sketch, lexicon)):
        return None
    tree = lexicon.tree(sketch.character)
    tokens = Node(tree.token, tree.parts[::-1]).tokens()
    first, second = rooms = np.array([cv2.boundingRect(half) for half in halves])
    axis = "⿰⿱".index(tree.token)
    second[axis], first[axis] = first[axis], second[axis] + second[axis + 2] - first[axis + 2]
    ink = _assemble(halves, rooms)
    return None if lexicon.spelled_by(tokens) else sketch.glyph(ink, Fault(SWAPPED, tokens))


def invent(sketch: Sketch, donors: Iterable[Sketch], lexicon: Lexicon) -> Glyph | None:
    """The second half comes from the first donor that fits. Donors share the glyph's layout."""
    if not (ours := _halves(sketch, lexicon)):
        return None
    tree, rooms = lexicon.tree(sketch.character), np.array([cv2.boundingRect(h) for h in ours])
    for donor in donors:
        tokens = Node(tree.token, (tree.parts[0], lexicon.tree(donor.character).parts[1])).tokens()
        if not lexicon.spelled_by(tokens) and (theirs := _halves(donor, lexicon)):
            stretch = rooms[1, 2:] / cv2.boundingRect(theirs[1])[2:]
            if np.abs(np.log(stretch)).max() < MAX_STRETCH:
                return sketch.glyph(_assemble((ours[0], theirs[1]), rooms), Fault(INVENTED, tokens))
    return None


def _assemble(pieces: Sequence[np.ndarray], rooms: np.ndarray) -> np.ndarray:
    """Each piece's ink, fitted into its x, y, width and height."""
    ink = np.zeros_like(pieces[0])
    for piece, (left, top, width, height) in zip(pieces, rooms, strict=True):
        x, y, old_width, old_height = cv2.boundingRect(piece)
        fitted = cv2.resize(piece[y : y + old_height, x : x + old_width], (width, height))
        room = ink[max(top, 0) :, max(left, 0) :][:height, :width]
        np.maximum(room, fitted[: len(room), : room.shape[1]], out=room)
    return ink


def _halves(sketch: Sketch, lexicon: Lexicon) -> tuple[np.ndarray, np.ndarray] | None:
    """The ink of the two top components, if no blob of ink belongs to both."""
    tree = lexicon.tree(sketch.character)
    if tree.token not in "⿰⿱" or not sketch.anatomy or len(sketch.anatomy.parts) < 2:
        return None
    solid = sketch.ink > 100
    count, blobs = cv2.connectedComponents(solid.astype(np.uint8))
    sample = solid & (np.indices(solid.shape).sum(0) % 4 == 0)
    boundary = len(tree.parts[0].tokens())
    is_second = np.array([part.tokens.start > boundary for part in sketch.anatomy.parts])
    votes = np.bincount(blobs[sample], is_second[sketch.parts_under(sample)], count)
    share = votes / np.bincount(blobs[sample], minlength=count).clip(1)
    if (np.abs(share - 0.5) < 0.38).any() or not 0 < (share[1:] > 0.5).mean() < 1:
        return None
    second = cv2.dilate((share > 0.5)[blobs].astype(np.uint8), np.ones((3, 3), np.uint8))
    first = cv2.dilate((solid & (second == 0)).astype(np.uint8), np.ones((3, 3), np.uint8))
    return sketch.ink * first, sketch.ink * second
