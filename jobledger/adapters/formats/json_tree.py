"""JSON as plain data. What is not quite JSON is left to the YAML reader, which can say where."""

import json
import re
from typing import Any

from jobledger.adapters.formats.source import Source
from jobledger.domain import strict_json

DEEPEST = 100
TOO_DEEP = f"the file is nested more than {DEEPEST} levels deep: flatten it"
MOST_VALUES = 20_000_000

_HALF = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.")


class NotJson(Exception):
    pass


def not_unicode(shown: str) -> str:
    """An escape can stand for half of a character, which the log cannot hold."""
    return f"{shown} is not Unicode text: write the character itself"


def load(source: Source) -> Any:
    text = source.text
    if len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES:
        problem = f"a file may hold {MOST_VALUES:,} commas and opening brackets: split it"
        raise source.error(None, problem)
    try:
        found = json.loads(text, object_pairs_hook=_unique)
    except ValueError:
        raise NotJson from None
    except RecursionError:
        raise source.error(None, TOO_DEEP) from None
    if strict_json.is_deeper(text.encode(), DEEPEST):
        raise source.error(None, TOO_DEEP)
    for escape in _ESCAPE.finditer(text) if _HALF.search(text) else ():
        if escape[1]:
            raise source.error(text.count("\n", 0, escape.start()) + 1, not_unicode(escape[1]))
    return found


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found
