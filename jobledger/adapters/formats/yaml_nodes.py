"""YAML as nodes that know their lines. Its limits are checked while it is parsed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from jobledger.adapters.formats.json_tree import DEEPEST, TOO_DEEP, not_unicode
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput

MOST_CHARACTERS = 32 << 20
MOST_NODES = 4_000_000
#: What aliases may add. They can make a small file stand for a huge one.
MOST_REPEATED = 1_000_000
#: Programs write the longer files. libyaml is far faster, but knows only YAML 1.1's syntax.
_BY_HAND = 1 << 17

_TAG = "tag:yaml.org,2002:"
_TAGS = ("seq", "map", "str", "null", "int", "float", "bool", "timestamp", "value", "merge", "!")
NO_COMMENTS = "remove the // comment; YAML's begin with #, and JSON has none"
#: What breaks text that came from elsewhere, and is hard to tell from the parser's message.
_PASTED = {
    r"(?m)^ *\t[ \t]*+[\w-]": "indent with spaces, not tabs",
    r"(?m)^[ \t]*// ": NO_COMMENTS,
    r"(?m)(^[ -]*|:)\xa0": "replace the no-break space with a plain one",
    r"(?m)^```": "remove the ``` lines",
}


class Node(Struct, gc=False):
    #: A text, a list of nodes, or a mapping's nodes by their keys.
    value: Any
    line: int
    #: None for a plain scalar, whose type follows from its text.
    tag: str | None = ""
    #: Of a mapping's value.
    key_line: int = 0


#: A mapping holds the mappings of its `<<` under this key, which no text can be.
MERGE = None


def documents(source: Source) -> list[Node]:
    if isinstance(found := _remembered(source), BadInput):
        raise found
    return found


@lru_cache(maxsize=1)
def _remembered(source: Source) -> list[Node] | BadInput:
    """Several readers may try a file, and each warning looks its line up."""
    try:
        return _Composer(source).documents()
    except BadInput as refusal:
        return BadInput(str(refusal))


def _events(source: Source) -> Iterator[Any]:
    text = source.text
    if len(text) > MOST_CHARACTERS:
        raise source.error(
            None, f"this is not valid JSON, and YAML may be {MOST_CHARACTERS >> 20} MiB at most"
        )
    if re.match(r"\s*[{\[]", text):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not.
    invalid: type[Exception]
    if len(text) > _BY_HAND:
        import yaml

        loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
        invalid, events = yaml.YAMLError, yaml.parse(text, loader)
    else:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        invalid, events = YAMLError, YAML(typ="safe", pure=True).parse(text)
    try:
        yield from events
    except (AssertionError, KeyError):
        raise source.error(None, "only YAML 1.1 and 1.2 are read: remove the %YAML line") from None
    except (invalid, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        line, remedy = mark and mark.line + 1, "check the indentation, commas and quotes"
        for pattern, advice in _PASTED.items():
            if found := re.search(pattern, text):
                at = text.count("\n", 0, found.start()) + 1
                # A script in a block of text may well be indented with tabs.
                if "\t" not in found[0] or at == line or "//" in found[0]:
                    line, remedy = at, advice
        raise source.error(line, f"this is not valid YAML or JSON ({problem}): {remedy}") from None


class _Anchored(Struct):
    """A node, and what an alias of it adds."""

    node: Node
    nodes: int
    characters: int
    levels: int


class _Composer:
    def __init__(self, source: Source) -> None:
        self._source, self._events = source, _events(source)
        #: None while its node is still being read.
        self._anchors: dict[str, _Anchored | None] = {}
        self._nodes = self._characters = self._repeated = self._deepest = 0

    def documents(self) -> list[Node]:
        found = []
        for event in self._events:
            if type(event).__name__ == "DocumentStartEvent":
                self._anchors.clear()
                found.append(self._node(next(self._events), 0))
        return found

    def _node(self, event: Any, depth: int) -> Node:
        kind, line = type(event).__name__, event.start_mark.line + 1
        if kind == "AliasEvent":
            return self._alias(event.anchor, line, depth)
        if event.anchor is None:
            return self._written(event, kind, line, depth)
        self._anchors[event.anchor] = None
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = depth
        node = self._written(event, kind, line, depth)
        self._anchors[event.anchor] = _Anchored(
            node, self._nodes - nodes, self._characters - characters, self._deepest - depth
        )
        self._deepest = max(deepest, self._deepest)
        return node

    def _alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self._anchors:
            raise self._source.error(
                line, f"no &{name} comes before *{name}: add it, or quote this"
            )
        if found := self._anchors[name]:
            self._nodes += found.nodes
            self._repeated += found.nodes
            self._characters += found.characters
            self._deepest = max(self._deepest, depth + found.levels)
        if not found or (
            self._repeated > MOST_REPEATED
            or self._characters > MOST_CHARACTERS
            or self._deepest > DEEPEST
        ):
            raise self._source.error(
                line,
                f"with its aliases expanded, the file has over {MOST_REPEATED:,} more values, "
                f"{MOST_CHARACTERS >> 20} MiB or {DEEPEST} levels: use fewer aliases",
            )
        return Node(found.node.value, found.node.line, found.node.tag)

    def _written(self, event: Any, kind: str, line: int, depth: int) -> Node:
        self._nodes += 1
        if self._nodes > MOST_NODES:
            problem = f"YAML may hold {MOST_NODES:,} keys and values: split it, or write it as JSON"
            raise self._source.error(line, problem)
        tag = event.tag and str(event.tag).removeprefix(_TAG)
        if tag and tag not in _TAGS:
            raise self._source.error(
                line, f"the tag {tag} is not read: remove it, or quote the value"
            )
        if kind == "ScalarEvent":
            self._characters += len(text := event.value)
            if not text.isascii():
                text = self._whole(text, line)
            return Node(text, line, tag or ("str" if event.style else None))
        self._deepest = max(self._deepest, depth + 1)
        if depth >= DEEPEST:
            raise self._source.error(line, TOO_DEEP)
        inside = self._inside(depth + 1)
        return Node(list(inside) if kind == "SequenceStartEvent" else self._mapping(inside), line)

    def _inside(self, depth: int) -> Iterator[Node]:
        for event in self._events:
            if type(event).__name__.endswith("EndEvent"):
                return
            yield self._node(event, depth)

    def _mapping(self, inside: Iterator[Node]) -> dict[str | None, Node]:
        found: dict[str | None, Node] = {}
        for key, value in zip(inside, inside, strict=True):
            if not isinstance(key.value, str):
                raise self._source.error(key.line, "a key is not text: mend or quote it")
            if key.value in found:
                raise self._source.error(
                    key.line, f"{key.value!r} is given twice: mend or quote it"
                )
            if key.value != "<<" or key.tag == "str":
                found[key.value], value.key_line = value, key.line
                continue
            bases = value.value if isinstance(value.value, list) else [value]
            if not all(isinstance(base.value, dict) for base in bases):
                raise self._source.error(key.line, "<< takes a mapping")
            found.setdefault(MERGE, Node([], key.line)).value.extend(bases)
        return found

    def _whole(self, text: str, line: int) -> str:
        """JSON escapes some characters as two halves, which YAML's parser leaves apart."""
        try:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._source.error(line, not_unicode(ascii(text[:40]))) from None
