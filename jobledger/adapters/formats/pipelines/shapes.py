"""Another system's file as typed records, with the line of whatever does not fit."""

import os
import re
from typing import TypeVar

from msgspec import ValidationError, convert

from jobledger.adapters.formats.experiments.section import Section
from jobledger.domain.pipeline.references import keys

T = TypeVar("T")


def shaped(section: Section, shape: type[T]) -> T:
    try:
        return convert(section.value, shape, strict=False)
    except ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        place = keys(re.sub(r"\[\.\.\.\].*|`.*", "", path))
        wrong = Section(section.file, (*section.place, *place), None)
        raise wrong.error(problem[0].lower() + problem[1:]) from None


def stem(top: Section) -> str:
    """What a pipeline is called if its file does not say."""
    return os.path.splitext(os.path.basename(top.file.source.path))[0]
