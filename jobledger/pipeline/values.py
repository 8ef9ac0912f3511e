"""Values that only a run knows, and conditions on them. Each prints as a file would write it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from jobledger.adapters.formats.pipelines.expressions import OPEN, written
from jobledger.domain.pipeline.references import Key

T = TypeVar("T", covariant=True)
V = TypeVar("V")


@dataclass(frozen=True)
class Condition:
    """Combine these with `&`, `|` and `~`."""

    text: str

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(f"({self.text}) and ({other.text})")

    def __or__(self, other: "Condition") -> "Condition":
        return Condition(f"({self.text}) or ({other.text})")

    def __invert__(self) -> "Condition":
        return Condition(f"not ({self.text})")

    def __bool__(self) -> NoReturn:
        raise TypeError("only a run can decide this: use Pipeline.condition, with &, | and ~")


class Reference(Generic[T]):
    """Give it where a value goes, or put it in an f-string. Comparing it makes a `Condition`."""

    def __init__(self, *path: Key) -> None:
        self._path = path

    def __repr__(self) -> str:
        return written(self._path).removeprefix(".")

    def __str__(self) -> str:
        return f"{OPEN} {self!r} }}}}"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"only a run knows {self!r}: use Pipeline.condition")

    def _compared(self, sign: str, other: object) -> Condition:
        return Condition(f"{self!r} {sign} {_operand(other)}")

    def __eq__(self: "Reference[V]", other: "V | Reference[V]") -> Condition:  # type: ignore[override]
        return self._compared("==", other)

    def __ne__(self: "Reference[V]", other: "V | Reference[V]") -> Condition:  # type: ignore[override]
        return self._compared("!=", other)

    def __lt__(self, other: "T | Reference[T]") -> Condition:
        return self._compared("<", other)

    def __le__(self, other: "T | Reference[T]") -> Condition:
        return self._compared("<=", other)

    def __gt__(self, other: "T | Reference[T]") -> Condition:
        return self._compared(">", other)

    def __ge__(self, other: "T | Reference[T]") -> Condition:
        return self._compared(">=", other)

    def is_in(self, choices: Iterable["T | Reference[T]"]) -> Condition:
        return Condition(f"{self!r} in [{', '.join(map(_operand, choices))}]")


class Document(Reference[Any]):
    """JSON, whose parts are `document["loss"]`, `document[0]` or `document.loss`."""

    #: Or Python would iterate by `__getitem__`, without end.
    __iter__ = None

    def __getitem__(self, key: Key) -> "Document":
        return Document(*self._path, key)

    def __getattr__(self, name: str) -> "Document":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def _operand(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)
