"""Sizes and durations as PBS writes them: a bare number is bytes, or seconds."""

import re
from dataclasses import dataclass
from functools import total_ordering
from typing import Self

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.value import Value

_PREFIXES = ("", "k", "m", "g", "t", "p")
_WORD_BYTES = 8
_SIZE = re.compile(r"([0-9]{1,40})([kmgtp]?)([bw]?)")
_DURATION = re.compile(r"((?:[0-9]{1,20}:){0,3}[0-9]{1,20})(?:\.([0-9]{1,3}))?")


@total_ordering
@dataclass(frozen=True)
class _Amount(Value):
    """A whole number of the smallest unit. Amounts of different kinds do not mix."""

    _units: int

    def __post_init__(self) -> None:
        if self._units < 0:
            raise BadInput(f"a {type(self).__name__.lower()} cannot be negative")

    def __repr__(self) -> str:
        return f"{type(self).__name__}.parse({str(self)!r})"

    def __bool__(self) -> bool:
        return bool(self._units)

    def __lt__(self, other: Self) -> bool:
        return self._units < other._units if type(other) is type(self) else NotImplemented

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        return type(self)(self._units + other._units)

    def __radd__(self, other: int) -> Self:
        # `sum` starts from 0.
        return self if other == 0 else NotImplemented

    def __sub__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        return type(self)(self._units - other._units)

    def __mul__(self, times: int) -> Self:
        return type(self)(self._units * times) if isinstance(times, int) else NotImplemented

    __rmul__ = __mul__


class Size(_Amount):
    """`8gb`, `512KW` or `100`. `Size(n)` is n bytes."""

    @property
    def bytes(self) -> int:
        return self._units

    @classmethod
    def _read(cls, text: str) -> Self:
        found = _SIZE.fullmatch(text.lower())
        if not found:
            raise BadInput(
                f"{text!r} is not a size: write a whole number and a unit, such as 1536mb or 4gb"
            )
        unit = _WORD_BYTES if found[3] == "w" else 1
        return cls(int(found[1]) * unit << 10 * _PREFIXES.index(found[2]))

    def canonical(self) -> str:
        number, power = self.bytes, 0
        while number and number % 1024 == 0 and power < len(_PREFIXES) - 1:
            number, power = number // 1024, power + 1
        return f"{number}{_PREFIXES[power]}b"


class Duration(_Amount):
    """`[[h:]m:]s[.ms]`, or Torque's `d:h:m:s`. `Duration(n)` is n milliseconds."""

    @property
    def milliseconds(self) -> int:
        return self._units

    @property
    def seconds(self) -> float:
        return self._units / 1000 if self._units % 1000 else self._units // 1000

    @classmethod
    def _read(cls, text: str) -> Self:
        found = _DURATION.fullmatch(text)
        if not found:
            raise BadInput(f"{text!r} is not a duration: write [[H:]M:]S, such as 1:30:00")
        parts = zip(reversed(found[1].split(":")), (1, 60, 3600, 86400), strict=False)
        seconds = sum(int(part) * unit for part, unit in parts)
        return cls(seconds * 1000 + int((found[2] or "").ljust(3, "0")))

    def canonical(self) -> str:
        seconds, rest = divmod(self._units, 1000)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{clock}.{rest:03}" if rest else clock
