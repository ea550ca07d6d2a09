"""Taking one stroke out of a font's glyph, which has none: it is a run of skeleton branches."""

import cv2
import numpy as np
from skimage.morphology import skeletonize

STRAIGHT = -0.8  # the cosine below which two branches at a junction continue each other
SHORTEST, LONGEST = 0.08, 0.6  # a stroke's length in cells, and its share of the whole skeleton
_BLOCK = np.ones((3, 3), np.uint8)


def split_off_stroke(ink: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The ink of one stroke and of the rest; both keep their crossings. The stroke may be blank."""
    solid = (ink > 0.4 * ink.max()).astype(np.uint8)
    bones = skeletonize(solid.view(bool)).astype(np.uint8)
    radius = cv2.distanceTransform(solid, cv2.DIST_L2, 3)
    stroke = _pick_run(bones, float(np.median(radius[bones > 0])), rng)
    rest = bones - stroke
    if not stroke.any() or not rest.any():
        return np.zeros_like(ink), ink
    to_stroke, to_rest = (cv2.distanceTransform(1 - b, cv2.DIST_L2, 3) for b in (stroke, rest))
    reach = float(np.median(radius[rest > 0]))
    # Rounds off what would be left as a stub where the stroke met another.
    kept = ((to_rest <= to_stroke) & (to_stroke > reach + 1)) | (to_rest < reach + 0.5)
    taken = (to_stroke < to_rest) | (to_stroke < reach + 0.5)
    soft = (cv2.blur(mask.astype(np.float32), (2, 2)) for mask in (taken, kept))
    return (ink * next(soft)).astype(np.uint8), (ink * next(soft)).astype(np.uint8)


def _pick_run(bones: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """A random branch, with those that continue it straight through junctions."""
    forks = bones & (cv2.boxFilter(bones, -1, (3, 3), normalize=False) > 3)
    # Thinning makes two forks of one crossing; widened, they are one.
    wide = cv2.dilate(forks, _BLOCK, iterations=max(round(radius / 2), 1))
    count, branches = cv2.connectedComponents(bones & (1 - wide))
    _, junctions, _, centres = cv2.connectedComponentsWithStats(wide)
    rows, columns = np.nonzero(branches)
    points, owners = np.column_stack([columns, rows]), branches[rows, columns]
    touched = cv2.dilate(junctions.astype(np.uint8), _BLOCK)[rows, columns]

    ways: dict[int, dict[int, np.ndarray]] = {}  # by junction, the direction of each branch
    for junction, branch in set(zip(touched.tolist(), owners.tolist(), strict=True)):
        if junction:
            offsets = points[owners == branch] - centres[junction]
            way = offsets[np.argsort((offsets**2).sum(1))[:12]].sum(0)
            ways.setdefault(junction, {})[branch] = way / (np.linalg.norm(way) + 1e-6)

    for first in rng.permutation(np.arange(1, count)).tolist():
        run, waiting = {first}, [first]
        while waiting:
            branch = waiting.pop()
            for around in ways.values():
                if branch in around:
                    onward = min(around, key=lambda other: around[other] @ around[branch])
                    if around[onward] @ around[branch] < STRAIGHT and onward not in run:
                        run.add(onward)
                        waiting.append(onward)
        length = np.isin(owners, list(run)).sum()
        if SHORTEST * len(bones) <= length <= LONGEST * len(owners):
            stroke = np.isin(branches, list(run)).astype(np.uint8)
            for junction, around in ways.items():
                if not run.isdisjoint(around):
                    stroke |= _arms(junctions == junction, bones, centres[junction], around, run)
            return stroke
    return np.zeros_like(bones)


def _arms(
    junction: np.ndarray,
    bones: np.ndarray,
    centre: np.ndarray,
    ways: dict[int, np.ndarray],
    run: set[int],
) -> np.ndarray:
    """The skeleton inside a junction that points towards a branch of `run`."""
    rows, columns = np.nonzero(junction & (bones > 0))
    leads = (np.column_stack([columns, rows]) - centre) @ np.array(list(ways.values())).T
    is_ours = np.array([branch in run for branch in ways])[leads.argmax(1)]
    arms = np.zeros_like(bones)
    arms[rows[is_ours], columns[is_ours]] = 1
    return arms
