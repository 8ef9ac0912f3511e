"""YAML as plain data, with scalars as they were written: `1.10` and `010` stay what they are."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from jobledger.adapters.formats import yaml_nodes
from jobledger.adapters.formats.source import Source
from jobledger.adapters.formats.yaml_nodes import MERGE, Node
from jobledger.domain.errors import BadInput

_NULLS = {"", "~", "null", "Null", "NULL"}
#: Longer JSON would cost far more to read again, for a line's number, than it did to read.
_LOOKED_UP = 4 << 20
_TYPES = ("int", "float", "bool")


def load(
    source: Source,
    typed_under: Collection[str],
    typed_if_exact: bool = False,
    named_under: Collection[str] = (),
) -> list[Any]:
    """Each document. Scalars are text or None, except below the keys `typed_under`.

    With `typed_if_exact`, a number or truth value is one if JSON would write it the same way.
    The keys just below `named_under` are names, whatever they say. Both are in lower case.
    """

    def scalar(node: Node, is_typed: bool) -> Any:
        text, tag = node.value, node.tag
        if tag is None and text.startswith("// "):
            raise source.error(node.line, yaml_nodes.NO_COMMENTS)  # YAML would take it for a word.
        if tag == "null" or (tag is None and text in _NULLS):
            return None
        if tag is not None and tag not in _TYPES:
            return text
        try:
            return _typing()(text, tag) if is_typed else _exactly(text) if typed_if_exact else text
        except (ValueError, LookupError):
            problem = f"{text[:40]!r} cannot be read as {tag or 'a number'}: quote it"
            raise source.error(node.line, problem) from None

    def convert(node: Node, is_typed: bool, holds_names: bool = False) -> Any:
        if isinstance(node.value, str):
            return scalar(node, is_typed)
        if isinstance(node.value, list):
            return [convert(item, is_typed) for item in node.value]
        found: dict[str, Any] = {}
        for base in reversed(node.value[MERGE].value) if MERGE in node.value else ():
            found |= convert(base, is_typed, holds_names)
        for key, value in node.value.items():
            if key is not MERGE:
                # Over a scalar, as in `env` or `labels`, such a key is only a name.
                word = "" if holds_names or isinstance(value.value, str) else key.lower()
                found[key] = convert(value, is_typed or word in typed_under, word in named_under)
        return found

    return [convert(document, False) for document in yaml_nodes.documents(source)]


@cache
def _typing() -> Callable[[str, str | None], Any]:
    """What YAML 1.2 makes of a scalar, if that is a number or a truth value."""
    from ruamel.yaml import YAML, ScalarNode

    yaml = YAML(typ="safe", pure=True)

    def typed(text: str, tag: str | None) -> Any:
        tag = tag or str(yaml.resolver.resolve(ScalarNode, text, (True, False))).rpartition(":")[2]
        if tag not in _TYPES:
            return text
        return getattr(yaml.constructor, f"construct_yaml_{tag}")(ScalarNode(tag, text))

    return typed


def _exactly(text: str) -> Any:
    if text not in ("true", "false") and not text.lstrip("-")[:1].isdigit():
        return text
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if abs(value) < 1 << 63 and json.dumps(value) == text else text


def line_of(source: Source, place: Sequence[str | int]) -> int | None:
    """The line of the value that a document's number and some keys lead to, or of the nearest."""
    if not source.text:
        return None
    if len(source.text) > _LOOKED_UP and source.text[0] in "{[":
        return None
    try:
        node = yaml_nodes.documents(source)[int(place[0])]
    except BadInput:
        return None
    line = node.line
    for step in place[1:]:
        is_item = isinstance(node.value, list) and step in range(len(node.value))
        if not is_item and not (isinstance(node.value, dict) and step in node.value):
            break
        node = node.value[step]
        line = node.key_line or node.line
    return line
