"""The two layouts in which `qstat -f` and `pbsnodes` list things, read into one shape."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jobledger.adapters.histories.history import Rejected
from jobledger.adapters.histories.json_stream import Member
from jobledger.adapters.histories.pbs.attributes import Attributes, spelt
from jobledger.adapters.histories.text import LONGEST_RECORD, Line, Unterminated, Unusable, intact

_ATTRIBUTE = re.compile(r"(?:[^\S\t]+|\t(?=\S+ = ))([\w.-]+)\s=(?:\s(.*)|$)", re.DOTALL)
#: A pager or `grep --color` puts these around names.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
#: They hold the user's environment, and so secrets.
_DROPPED = ("Variable_List", "Submit_arguments", "submit_args", "argument_list")


class Listed(NamedTuple):
    line: int
    name: str
    attributes: Attributes


def first(attributes: Attributes, *names: str) -> str | None:
    """The value of the first of these that is set. The dialects name many attributes apart."""
    return next((intact(value).strip() for value in map(attributes.get, names) if value), None)


def from_text(lines: Iterator[Line], heading: re.Pattern[str]) -> Iterator[Listed | Rejected]:
    listed, size = None, 0
    #: The lines of each attribute that goes on after its first.
    wrapped: dict[str, list[str]] = {}
    key: str | None = None
    #: Where attributes are indented with blanks, a tab goes on with a value, even as `a = b`.
    is_spaced = False
    for number, line in lines:
        size += len(line)
        if "\x1b" in line and not _ATTRIBUTE.match(line):
            plain = _COLOUR.sub("", line)
            line = plain if heading.match(plain) or _ATTRIBUTE.match(plain) else line
        if found := heading.match(line):
            if listed:
                yield _unwrapped(listed, wrapped)
            listed, key, size, wrapped = Listed(number, found[1], {}), None, 0, {}
            is_spaced = False
        elif listed is None:
            yield Rejected(number, "it comes before the first job or node")
        elif size > LONGEST_RECORD:
            raise Unusable(listed.line, "this job or node is over 16 MiB long: remove it")
        elif not (is_spaced and line[:1] == "\t") and (found := _ATTRIBUTE.match(line)):
            is_spaced = line[0] != "\t"
            # A value with raw line ends can look like more attributes, so the first one stands.
            name = spelt(found[1])
            key = None if name in _DROPPED or name in listed.attributes else name
            if key:
                listed.attributes[key] = found[2] or ""
        elif type(line) is Unterminated and line.startswith(" "):
            yield Rejected(listed.line, "it is cut short")
            return
        elif key:
            wrapped.setdefault(key, []).append(line[1:] if line[:1] == "\t" else f"\n{line}")
    if listed:
        yield _unwrapped(listed, wrapped)


def _unwrapped(listed: Listed, wrapped: dict[str, list[str]]) -> Listed:
    for key, lines in wrapped.items():
        listed.attributes[key] += "".join(lines)
    return listed


def from_json(members: Iterator[Member | Rejected]) -> Iterator[Listed | Rejected]:
    for member in members:
        if isinstance(member, Rejected):
            yield member
        elif isinstance(member[2], dict):
            yield Listed(member[0], member[1], _flattened(member[2]))
        else:
            yield Rejected(member[0], "it should be a JSON object of attributes")


def _flattened(tree: dict[str, Any]) -> Attributes:
    flat = {}
    for given, value in tree.items():
        if (key := spelt(given)) in _DROPPED or value is None:
            continue
        if isinstance(value, dict):
            flat.update({spelt(f"{key}.{name}"): str(inner) for name, inner in value.items()})
        else:
            flat[key] = str(value)
    return flat
