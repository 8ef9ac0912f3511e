"""Random points. Each comes of a seed and a number alone, and is the same on every machine."""

from collections.abc import Iterator
from hashlib import blake2b, shake_128
from itertools import count
from typing import Any

from jobledger.domain.experiment.ranges import Range
from jobledger.domain.experiment.space import Point, Space
from jobledger.engine.experiments.tuners import lattice

_ROUNDS = 6


def quantiles(*key: object) -> Iterator[float]:
    """Evenly spread between 0 and 1."""
    for block in count():
        digest = blake2b(repr((*key, block)).encode()).digest()
        for start in range(0, len(digest), 8):
            yield ((int.from_bytes(digest[start : start + 8]) >> 12) + 0.5) / (1 << 52)


def draw(space: Space, source: Iterator[float]) -> Point:
    values: list[Any] = []
    for parameter in space.parameters.values():
        if isinstance(parameter, Range):
            values.append(parameter.at(next(source)))
            continue
        option = parameter.options[parameter.listed[int(next(source) * len(parameter.listed))]]
        values.append(draw(option, source) if isinstance(option, Space) else option)
    return space.point(values)


class Shuffled:
    """A finite space's points in a random order, which a Feistel network gives with no table."""

    def __init__(self, space: Space, *key: object) -> None:
        assert space.size
        self.size, self._lattice, self._key = space.size, lattice.of(space), repr(key)
        self._bits = max(((self.size - 1).bit_length() + 1) // 2, 2)

    def nth(self, index: int) -> Point | None:
        if index >= self.size:
            return None
        # The network permutes a power of two. Following its cycle leads back below the size.
        while (index := self._permuted(index)) >= self.size:
            pass
        point: Point = self._lattice.nth(index)
        return point

    def __iter__(self) -> Iterator[Point]:
        return (point for point in map(self.nth, range(self.size)) if point is not None)

    def _permuted(self, index: int) -> int:
        mask, length = (1 << self._bits) - 1, self._bits // 8 + 1
        left, right = index >> self._bits, index & mask
        for round in range(_ROUNDS):
            noise = shake_128(f"{self._key} {round} {right:x}".encode()).digest(length)
            left, right = right, (left + int.from_bytes(noise)) & mask
        return left << self._bits | right
