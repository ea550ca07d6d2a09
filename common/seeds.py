"""Randomness as a function of a key, so that a resumed run needs no saved generator state."""

import hashlib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def seed_for(*key: object) -> int:
    """A 63-bit seed that is the same in every process, unlike `hash`."""
    digest = hashlib.blake2b("\0".join(map(str, key)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def rng_for(*key: object) -> np.random.Generator:
    return np.random.default_rng(seed_for(*key))


def pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]
