"""What every type of the language shares: it parses, and prints back what it parsed."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

from jobledger.domain.errors import BadInput


@dataclass(frozen=True)
class Value(ABC):
    """Equal when the meaning is equal. One that was computed prints in the canonical form."""

    _written: str | None = field(default=None, init=False, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the text, or raise `BadInput`."""
        value = cls._read(text.strip())
        object.__setattr__(value, "_written", text.strip())
        return value

    def __str__(self) -> str:
        return self.canonical() if self._written is None else self._written

    @abstractmethod
    def canonical(self) -> str:
        """The usual spelling, whichever was parsed."""

    @classmethod
    @abstractmethod
    def _read(cls, text: str) -> Self: ...


def parse_count(text: str, what: str, least: int = 0) -> int:
    """A whole number. Unlike `int`, this takes no sign, underscore or foreign digit."""
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
        raise BadInput(f"{what} must be a whole number, {least} or more, and is {text!r}")
    return int(text)
