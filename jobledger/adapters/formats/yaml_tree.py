"""YAML as plain data, with scalars as they were written: `1.10` and `010` stay what they are."""

import json
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from jobledger.adapters.formats.reading import Source
from jobledger.domain.errors import BadInput

#: Aliases can make a small file stand for a huge one.
_MOST_VALUES = 1_000_000
_MOST_CHARACTERS = 32 << 20
_MOST_BYTES = 2 << 20
_DEEPEST = 50
_TAG = "tag:yaml.org,2002:"
_NO_COMMENTS = "remove the // comment; YAML's begin with #, and JSON has none"
#: What breaks text that came from elsewhere, and is hard to tell from the parser's message.
_PASTED = {
    r"(?m)^[ \t]*// ": _NO_COMMENTS,
    r"(?m)(^[ -]*|:)\xa0": "replace the no-break space with a plain one",
    r"(?m)^```": "remove the ``` lines",
}


def load(source: Source, typed_under: Collection[str], typed_if_exact: bool = False) -> list[Any]:
    """Each document. Scalars are text or None, except below the keys `typed_under`.

    With `typed_if_exact`, a number or truth value is one if JSON would write it the same way.
    """
    yaml, documents = _compose(source)
    count = characters = 0

    def convert(node: Any, is_typed: bool, depth: int) -> Any:
        nonlocal count, characters
        count += 1
        if node.id == "scalar":
            characters += len(node.value)
        elif node.id == "mapping":
            characters += sum(len(key.value) for key, _ in node.value)
        line, tag = node.start_mark.line + 1, str(node.tag).removeprefix(_TAG)
        if count > _MOST_VALUES or characters > _MOST_CHARACTERS or depth > _DEEPEST:
            limits = f"{_MOST_VALUES:,} values, {_MOST_CHARACTERS >> 20} MiB or {_DEEPEST} levels"
            raise source.error(
                line, f"with its aliases expanded, the file has over {limits}: use fewer aliases"
            )
        if tag not in ("seq", "map", "str", "null", "int", "float", "bool", "timestamp", "value"):
            raise source.error(line, f"the tag {tag} is not read: remove it, or quote the value")
        if node.id == "sequence":
            return [convert(item, is_typed, depth + 1) for item in node.value]
        if node.id == "scalar":
            if not node.style and node.value.startswith("// "):
                raise source.error(line, _NO_COMMENTS)  # YAML would take it for a word.
            if is_typed and tag in ("int", "float", "bool"):
                try:
                    return yaml.constructor.construct_object(node)
                except (ValueError, LookupError):
                    problem = f"{node.value[:40]!r} cannot be read as {tag}: quote it"
                    raise source.error(line, problem) from None
            if typed_if_exact and tag in ("int", "float", "bool"):
                return _exactly(node.value)
            return None if tag == "null" else _whole(node.value)
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if key.id != "scalar" or key.value in own:
                problem = (
                    f"{key.value!r} is given twice" if key.id == "scalar" else "a key is not text"
                )
                raise source.error(key.start_mark.line + 1, f"{problem}: mend or quote it")
            # Elsewhere, as in `env` or `labels`, such a key is only a name.
            holds_data = key.value in typed_under and value.id != "scalar"
            found = convert(value, is_typed or holds_data, depth + 1)
            if str(key.tag) != f"{_TAG}merge":
                own[key.value] = found
                continue
            for base in found if isinstance(found, list) else [found]:
                if not isinstance(base, dict):
                    raise source.error(key.start_mark.line + 1, "<< takes a mapping")
                merged = base | merged
        return merged | own

    return [convert(document, False, 0) for document in documents]


def _whole(text: str) -> str:
    """JSON escapes some characters as two halves, which YAML's parser leaves apart."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _exactly(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    is_storable = not isinstance(value, int | float) or abs(value) < 1 << 63
    return value if is_storable and json.dumps(value) == text else text


def line_of(source: Source, place: Sequence[str | int]) -> int | None:
    """The line of the value that a document's number and some keys lead to, or of the nearest."""
    try:
        node = _compose(source)[1][int(place[0])]
    except BadInput:
        return None
    line: int = node.start_mark.line
    for step in place[1:]:
        pairs = list(enumerate(node.value)) if node.id == "sequence" else []
        marks = [(item, item) for index, item in pairs if index == step]
        if node.id == "mapping":
            marks = [(key, value) for key, value in node.value if key.value == step]
        if not marks:
            break
        line, node = marks[0][0].start_mark.line, marks[0][1]
    return line + 1


@lru_cache(maxsize=1)
def _compose(source: Source) -> tuple[Any, list[Any]]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    text = source.text
    if len(text) > _MOST_BYTES:
        raise source.error(None, "this is not valid JSON, and YAML may be 2 MiB at most: split it")
    if text.lstrip()[:1] in "{[":
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not.
    yaml = YAML(typ="safe", pure=True)
    try:
        return yaml, list(yaml.compose_all(text))
    except RecursionError:
        raise source.error(None, f"the file is nested more than {_DEEPEST} levels deep") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        line, remedy = mark and mark.line + 1, "check the indentation, commas and quotes"
        for pattern, advice in _PASTED.items():
            if found := re.search(pattern, text):
                line, remedy = text.count("\n", 0, found.start()) + 1, advice
        raise source.error(line, f"this is not valid YAML or JSON ({problem}): {remedy}") from None
