"""Another system's file as typed records, with the line of whatever does not fit."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, TypeVar

from msgspec import ValidationError, convert, inspect

from jobledger.adapters.formats.experiments.section import Section, folded
from jobledger.domain.experiment.space import Place
from jobledger.domain.pipeline.references import keys

T = TypeVar("T")


def shaped(section: Section, shape: type[T]) -> T:
    for *inside, meant in _misspelt(section.counted(), _described(shape)):  # type: ignore[arg-type]
        wrong = Section(section.file, (*section.place, *inside), None)
        raise wrong.error(f"there is no such field: did you mean {meant}?")
    try:
        return convert(section.value, shape, strict=False)
    except ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        place = keys(re.sub(r"\[\.\.\.\].*|`.*", "", path))
        wrong = Section(section.file, (*section.place, *place), None)
        raise wrong.error(problem[0].lower() + problem[1:]) from None


@cache
def _described(shape: Any) -> Any:
    """Of a record, its fields' own descriptions by name; of a list, a list of its items'."""

    def describe(kind: inspect.Type) -> Any:
        if isinstance(kind, inspect.StructType):
            return {field.encode_name: describe(field.type) for field in kind.fields}
        if isinstance(kind, inspect.UnionType):
            return next(filter(None, map(describe, kind.types)), None)
        inner = describe(kind.item_type) if isinstance(kind, inspect.CollectionType) else None
        return inner and [inner]

    return describe(inspect.type_info(shape))


def _misspelt(value: Any, described: Any) -> Iterator[Place]:
    """The place of each such key, and then the field that it resembles.

    These formats have many fields that are of no use here, so a typo would be passed over too.
    """
    if isinstance(described, list) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from ((index, *place) for place in _misspelt(item, described[0]))
    elif isinstance(described, dict) and isinstance(value, dict):
        for key, inner in value.items():
            if key not in described:
                if (meant := _resembled(key, *described)) and meant not in value:
                    yield key, meant
            elif described[key]:
                yield from ((key, *place) for place in _misspelt(inner, described[key]))


@lru_cache(maxsize=1024)
def _resembled(key: str, *fields: str) -> str | None:
    names = {folded(field): field for field in fields}
    return next((names[near] for near in get_close_matches(folded(key), names, 1, 0.9)), None)


def stem(top: Section) -> str:
    """What a pipeline is called if its file does not say."""
    return os.path.splitext(os.path.basename(top.file.source.path))[0]
