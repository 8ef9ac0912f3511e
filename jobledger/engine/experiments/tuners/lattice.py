"""Number the points of a search space, from a coarse grid to ever finer ones.

A level's grid holds all the points of the levels before it, and those come first. So the nth point
is found by arithmetic, without passing through the others.
"""

from bisect import bisect_right
from itertools import accumulate, count
from math import prod
from typing import Any, Protocol

from jobledger.domain.experiment.ranges import Range
from jobledger.domain.experiment.space import Choice, Space

#: After so many halvings, a parameter with steps takes those that remain in order.
_MOST_HALVINGS = 12


class Lattice(Protocol):
    def count(self, level: int) -> int:
        """How many points there are by this level. There are none at level 0."""

    def nth(self, index: int) -> Any: ...


def of(part: Any) -> Lattice:
    if isinstance(part, Space):
        return _Product(part)
    if isinstance(part, Choice):
        return _Sum(part) if any(isinstance(o, Space) for o in part.options) else _All(part.options)
    if not isinstance(part, Range):
        return _All([part])
    if part.size is None:
        return _Halved(part)
    return _Whole(part) if part.type == "randint" or part.size == 1 else _Stepped(part)


def _quantile(index: int) -> float:
    """1/2, then 1/4 and 3/4, then the eighths between those."""
    level = (index + 1).bit_length()
    return (2 * (index + 1) - (1 << level) + 1) / (1 << level)


def _level_of(lattice: Lattice, index: int) -> int:
    return next(level for level in count(1) if index < lattice.count(level))


class _All:
    def __init__(self, values: list[Any]) -> None:
        self._values = values

    def count(self, level: int) -> int:
        return len(self._values) if level else 0

    def nth(self, index: int) -> Any:
        return self._values[index]


class _Whole:
    def __init__(self, range: Range) -> None:
        self._range = range

    def count(self, level: int) -> int:
        return self._range.size or 0 if level else 0

    def nth(self, index: int) -> float:
        return self._range.nth(index)


class _Halved:
    def __init__(self, range: Range) -> None:
        self._range = range

    def count(self, level: int) -> int:
        return (1 << level) - 1

    def nth(self, index: int) -> float:
        return self._range.at(_quantile(index))


class _Stepped:
    """Halved like a continuous range, without the quantiles that round to an earlier value."""

    def __init__(self, stepped: Range) -> None:
        assert stepped.size
        self._range, self._counts = stepped, [0]
        found: dict[int, None] = {}
        for level in range(1, min(stepped.size.bit_length(), _MOST_HALVINGS) + 1):
            new = range((1 << level - 1) - 1, (1 << level) - 1)
            found |= dict.fromkeys(stepped.index_at(_quantile(index)) for index in new)
            self._counts.append(len(found))
        self._counts.append(stepped.size)
        self._found = list(found)
        self._missed_below = [step - rank for rank, step in enumerate(sorted(found))]

    def count(self, level: int) -> int:
        return self._counts[min(level, len(self._counts) - 1)]

    def nth(self, index: int) -> float:
        if index < len(self._found):
            return self._range.nth(self._found[index])
        index -= len(self._found)
        return self._range.nth(index + bisect_right(self._missed_below, index))


class _Sum:
    def __init__(self, choice: Choice) -> None:
        self._options = [of(option) for option in choice.options]
        self._totals: dict[int, int] = {}

    def count(self, level: int) -> int:
        if level not in self._totals:
            self._totals[level] = sum(option.count(level) for option in self._options)
        return self._totals[level]

    def nth(self, index: int) -> Any:
        level = _level_of(self, index)
        index -= self.count(level - 1)
        new = (option.count(level) - option.count(level - 1) for option in self._options)
        starts = [0, *accumulate(new)]
        which = bisect_right(starts, index) - 1
        option = self._options[which]
        return option.nth(option.count(level - 1) + index - starts[which])


class _Product:
    def __init__(self, space: Space) -> None:
        self._space, self._axes = space, [of(part) for part in space.parameters.values()]
        self._totals = {0: 0}

    def count(self, level: int) -> int:
        if level not in self._totals:
            self._totals[level] = prod(axis.count(level) for axis in self._axes)
        return self._totals[level]

    def nth(self, index: int) -> Any:
        level = _level_of(self, index)
        index -= self.count(level - 1)
        old = [axis.count(level - 1) for axis in self._axes]
        sizes, starts = [axis.count(level) for axis in self._axes], [0] * len(old)
        # A level's new points are in blocks, by the first axis on which they have a new value.
        for first in range(len(old)):
            sizes[first] -= old[first]
            if index < (block := prod(sizes)):
                starts[first] = old[first]
                break
            index, sizes[first] = index - block, old[first]
        values = []
        for axis, size, start in reversed(list(zip(self._axes, sizes, starts, strict=True))):
            index, digit = divmod(index, size)
            values.append(axis.nth(start + digit))
        return self._space.point(values[::-1])
