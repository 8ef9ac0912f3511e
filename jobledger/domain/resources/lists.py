"""Lists of strings, of variables, of resources and of licences."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.value import Value, parse_count

_QUOTED = r""""(?:\\.|[^"\\])*+"|'[^']*+'"""
_ESCAPE = re.compile(r"""\\([\\,'"])""")
_NAME = re.compile(r"[A-Za-z_][\w.%()-]*", re.ASCII)


def split(text: str, separator: str) -> list[str]:
    """Split where the separator is neither quoted nor escaped. The parts keep their quotes."""
    part = re.compile(rf"""(?:{_QUOTED}|\\.?|[^\\'"{re.escape(separator)}])*+""", re.DOTALL)
    parts, position = [], 0
    while position <= len(text) and (found := part.match(text, position)):
        if text[found.end() : found.end() + 1] not in (separator, ""):
            raise BadInput(f"{text!r} has a quote that is not closed: close it, or write \\'")
        parts.append(found[0].strip())
        position = found.end() + 1
    return parts


def unquote(text: str) -> str:
    def meaning(found: re.Match[str]) -> str:
        if found[0][0] == "'":
            return found[0][1:-1]
        return _ESCAPE.sub(r"\1", found[0][1:-1] if found[0][0] == '"' else found[0])

    return re.sub(rf"{_QUOTED}|\\.", meaning, text, flags=re.DOTALL)


def quote(text: str) -> str:
    if re.search(r"""[\s\\,:+'"()]""", text):
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return text


@dataclass(frozen=True)
class StringList(Value):
    """`a,b`."""

    items: tuple[str, ...]

    @classmethod
    def _read(cls, text: str) -> Self:
        return cls(tuple(unquote(item) for item in split(text, ",") if item))

    def canonical(self) -> str:
        return ",".join(quote(item) or '""' for item in self.items)

    def __iter__(self) -> Iterator[str]:
        return iter(self.items)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.items + other.items)


@dataclass(frozen=True)
class VariableList(Value):
    """`A=1,B='x,y',C`, as in `Variable_List`, `-l` and `-W`. A name alone has the value None."""

    items: tuple[tuple[str, str | None], ...]

    @classmethod
    def _read(cls, text: str) -> Self:
        items: dict[str, str | None] = {}
        for item in filter(None, split(text, ",")):
            # qsub's manual puts a second pair of quotes around whole items: "B='x,y'".
            if re.fullmatch(_QUOTED, item, re.DOTALL):
                items |= cls._read(item[1:-1]).items
                continue
            name, equals, value = item.partition("=")
            if not _NAME.fullmatch(name.strip()):
                raise BadInput(
                    f"{item!r} is not NAME or NAME=VALUE: put quotes around a value with commas"
                )
            items[name.strip()] = unquote(value) if equals else None
        return cls(tuple(items.items()))

    def canonical(self) -> str:
        return ",".join(
            name if value is None else f"{name}={quote(value)}" for name, value in self.items
        )

    def __getitem__(self, name: str) -> str | None:
        return dict(self.items)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.items)

    def __add__(self, other: Self) -> Self:
        """Where both have a name, the right one's value holds."""
        return type(self)(tuple(dict(self.items + other.items).items()))


@dataclass(frozen=True)
class LicenseCount(Value):
    """`Avail_Global:10 Used:2`, as in `license_count`."""

    items: tuple[tuple[str, int], ...]

    @classmethod
    def _read(cls, text: str) -> Self:
        items = {}
        for item in text.split():
            name, colon, count = item.partition(":")
            if not (name and colon) or name in items:
                raise BadInput(f"{item!r} is not a licence count: write each NAME:COUNT once")
            items[name] = parse_count(count, name)
        return cls(tuple(items.items()))

    def canonical(self) -> str:
        return " ".join(f"{name}:{count}" for name, count in self.items)

    def __getitem__(self, name: str) -> int:
        return dict(self.items)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.items)

    def __add__(self, other: Self) -> Self:
        counts = Counter(dict(self.items))
        counts.update(dict(other.items))
        return type(self)(tuple(counts.items()))
