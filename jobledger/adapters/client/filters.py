"""Job filters as keyword arguments."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import Any, TypedDict

from jobledger.adapters.client.times import Time, parse_time
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import Cause
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id, split_id
from jobledger.domain.job.state import State

Choices = str | Iterable[str] | None


class Filters(TypedDict, total=False):
    """A job must match every filter given, and any one of that filter's values."""

    state: Choices
    owner: Choices
    group: Choices
    account: Choices
    project: Choices
    queue: Choices
    site: Choices
    cause: Choices
    #: `*` stands for any text.
    name: Choices
    #: All must be there. None stands for any value.
    labels: Mapping[str, str | None] | None
    #: The elements of this array.
    array: str | int | None
    since: Time | None
    until: Time | None


def job_filter(filters: Filters, now: Callable[[], int]) -> JobFilter:
    found: dict[str, Any] = {}
    value: Any
    for name, value in filters.items():
        if name not in Filters.__optional_keys__:
            raise TypeError(f"there is no job filter {name!r}")
        if value is None:
            continue
        if name in ("since", "until"):
            found[name] = parse_time(value, now)
        elif name == "labels":
            found[name] = dict(value) or None
        elif name == "array":
            found["numbers"] = split_id(parse_id(value))[:1]
        else:
            values = (value,) if isinstance(value, str) else tuple(value)
            if not values:
                # Reading it as "any" would turn an empty selection into every job.
                raise BadInput(f"the filter {name} has no values")
            kind = {"state": State, "cause": Cause}.get(name)
            found[name] = tuple(_member(kind, name, each) for each in values) if kind else values
    return JobFilter(**found)


def _member(kind: type[StrEnum], name: str, value: str) -> StrEnum:
    try:
        return kind(value.lower())
    except ValueError:
        raise BadInput(f"{value!r} is not a {name}: choose from {', '.join(kind)}") from None
