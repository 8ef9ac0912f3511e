"""A job's id is its number, `42`, or an array element, `42[7]`."""

import re

from jobledger.domain.errors import BadInput

#: The `element` of a job that is not part of an array, and of an array's parent.
WHOLE = -1
STREAM_PREFIX = "job-"

_ID = re.compile(r"(\d{1,18})(?:\[(\d{1,9})?\])?", re.ASCII)


def job_id(number: int, element: int = WHOLE) -> str:
    return str(number) if element == WHOLE else f"{number}[{element}]"


def split_id(id: str) -> tuple[int, int]:
    """The number and element of an id that is known to be well formed."""
    if id[-1] != "]":
        return int(id), WHOLE
    number, _, element = id[:-1].partition("[")
    return int(number), int(element)


def parse_id(text: str | int) -> str:
    """The canonical form of an id that somebody typed. `42[]` is the whole array."""
    found = _ID.fullmatch(str(text).strip())
    if not found:
        raise BadInput(f"{text!r} is not a job id: write a number, or 42[7] for an array element")
    return job_id(int(found[1]), int(found[2] or WHOLE))
