"""A part of a manifest, which knows where it stands so that an error can give its line."""

import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from jobledger.adapters.formats import yaml_tree
from jobledger.adapters.formats.placeholders import find_placeholder, unfilled
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput

_QUANTITY = re.compile(r"\+?((?:\d{1,20}\.?\d{0,9}|\.\d{1,9})(?:[eE][+-]?\d)?)(\w*)", re.ASCII)
_UNITS = {
    **{unit: Decimal(1000) ** (power - 1) for power, unit in enumerate(["m", "", *"kMGTP"])},
    **{f"{unit}i": Decimal(1024) ** (power + 1) for power, unit in enumerate("KMGTP")},
}


class Node(NamedTuple):
    source: Source
    place: tuple[str | int, ...]
    #: With scalars as they were written, and as YAML types them. None if it is not there.
    written: Any
    typed: Any

    def __bool__(self) -> bool:
        return self.written is not None

    def at(self, message: str) -> str:
        return self.source.at(yaml_tree.line_of(self.source, self.place), message)

    def error(self, message: str) -> BadInput:
        return self.source.error(yaml_tree.line_of(self.source, self.place), message)

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.place) if isinstance(step, str)), "a document")

    def get(self, key: str) -> "Node":
        keys = self.keys()
        for other in keys if key not in keys else ():
            if other.lower() == key.lower():
                raise self.get(other).error(f"write {key}, not {other}: Kubernetes minds the case")
        written, typed = self.written or {}, self.typed or {}
        return Node(self.source, (*self.place, key), written.get(key), typed.get(key))

    def need(self, key: str) -> "Node":
        if not (found := self.get(key)):
            raise self.error(f"{self.name} has no {key}: add it")
        return found

    def keys(self) -> Collection[str]:
        if self and not isinstance(self.written, dict):
            raise self.error(f"{self.name} must be a mapping")
        return self.written or {}

    def each(self) -> Iterator["Node"]:
        if self and not isinstance(self.written, list):
            raise self.error(f"{self.name} must be a list")
        for index, pair in enumerate(zip(self.written or (), self.typed or (), strict=True)):
            yield Node(self.source, (*self.place, index), *pair)

    def rest(self, *taken: str) -> dict[str, Any]:
        """What it holds beside these keys."""
        return {k: self.typed[k] for k in self.keys() if k not in taken and self.get(k)}

    def text(self, is_free: bool = False) -> str:
        """Free text, such as a command, may look like a template and not be one."""
        if not isinstance(self.written, str):
            raise self.error(f"{self.name} must be text: put it in quotes")
        if not is_free and (placeholder := find_placeholder(self.written)):
            raise self.error(unfilled(placeholder))
        return self.written

    def pairs(self) -> dict[str, str]:
        return {key: self.get(key).text(True) if self.get(key) else "" for key in self.keys()}

    def number(self) -> int:
        if not re.fullmatch(r"\d{1,9}", self.text(), re.ASCII):
            raise self.error(f"{self.name} must be a whole number, not {self.written!r}")
        return int(self.written)

    def quantity(self) -> Decimal:
        found = _QUANTITY.fullmatch(self.text())
        if not found or found[2] not in _UNITS or Decimal(found[1]) * _UNITS[found[2]] >= 2**50:
            raise self.error(
                f"{self.name}: {self.written!r} is not a quantity, such as 500m or 4Gi"
            )
        return Decimal(found[1]) * _UNITS[found[2]]
