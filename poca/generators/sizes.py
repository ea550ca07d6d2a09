"""Pictures of any width and height from one set of weights."""

import copy
from dataclasses import dataclass
from typing import ClassVar, Self

from common.errors import require
from common.text.prompts import Prompt

MAX_SIDE = 4096


@dataclass
class AnySize:
    """Once it is made, `width` and `height` are numbers, and `size` is the width."""

    size_step: ClassVar[int] = 16

    size: int = 512  # stands in for a width or height that is null
    width: int | None = None
    height: int | None = None

    def __post_init__(self) -> None:
        self._resize(*self.picture_size)

    @property
    def picture_size(self) -> tuple[int, int]:
        """Width and height."""
        width, height = (self.size if side is None else side for side in (self.width, self.height))
        return width, height

    def check_size(self, width: int, height: int) -> None:
        require(
            all(0 < side <= MAX_SIDE and side % self.size_step == 0 for side in (width, height)),
            f"each side must be a multiple of {self.size_step}, up to {MAX_SIDE}, "
            f"not {width}×{height}",
        )

    def sized(self, width: int, height: int) -> Self:
        """A view that shares all that was loaded before the call."""
        view = copy.copy(self)
        view._resize(width, height)
        return view

    def sized_for(self, prompt: Prompt) -> Self:
        return self.sized(*prompt.size or self.picture_size)

    def _resize(self, width: int, height: int) -> None:
        self.check_size(width, height)
        self.size, self.width, self.height = width, width, height
