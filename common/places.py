"""What a reward may say beyond its number: where in the picture that was earned or lost."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels


class Place(NamedTuple):
    box: Box | None  # None is the whole picture
    score: float
    weight: float = 1  # below 1 where the box is shared, as a line's is by its missing characters
    is_faulty: bool = False


class Patch(NamedTuple):
    """A piece of the picture that should read as `text`."""

    mesh: np.ndarray  # [2, K, 2]: x and y along its upper and lower edge, as it is read
    text: str


class Placed(float):
    """A reward's number. Pictures of one prompt have the same number of `places`, in one order."""

    places: Sequence[Place]
    unwanted: Sequence[Box]  # of things that should not be there
    patches: Sequence[Patch]  # for the reward's `loss`
    passed: bool

    def __new__(
        cls,
        score: float,
        places: Sequence[Place] = (),
        unwanted: Sequence[Box] = (),
        patches: Sequence[Patch] = (),
        passed: bool = False,
    ) -> Self:
        self = super().__new__(cls, score)
        self.places, self.unwanted, self.patches, self.passed = places, unwanted, patches, passed
        return self


def around(boxes: Sequence[Box]) -> Box | None:
    if not boxes:
        return None
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right), max(bottom)
