"""How a training set is sampled."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Mixture:
    """Bins of item indices, and the share of draws that each bin gets."""

    bins: list[list[int]]
    shares: list[float]

    @classmethod
    def uniform(cls, size: int) -> "Mixture":
        return cls([list(range(size))], [1.0])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[list[int], list[int]]:
        """`count` items and the bin of each. Items repeat only when their bin runs out."""
        shares = np.array(self.shares) * [bool(members) for members in self.bins]
        if not shares.any():  # so few items that every wanted bin is empty
            shares = np.array([len(members) for members in self.bins])
        items: list[int] = []
        origins: list[int] = []
        for number, size in enumerate(rng.multinomial(count, shares / shares.sum())):
            members = self.bins[number]
            places = rng.choice(len(members), size, replace=size > len(members))
            items += [members[place] for place in places]
            origins += [number] * size
        return items, origins
