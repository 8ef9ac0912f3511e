"""The parameters that choose jobs and a time in the past, named as the command line's options."""

from datetime import UTC, tzinfo
from typing import Annotated, Any

from msgspec import Meta, structs

from jobledger.adapters.client.usage import in_zone
from jobledger.adapters.commands import selection
from jobledger.adapters.http.server.routes.routing import Number, Strict

_TIMES = ("since", "until", "as_of", "known_at")

Time = Annotated[
    str,
    Meta(
        description="RFC 3339, a date, `2h ago` or `in 2h`. With no zone it is UTC.",
        examples=["2h ago"],
    ),
]
#: An empty list would choose every job.
AnyOf = Annotated[tuple[str, ...], Meta(min_length=1, description="Any one of these.")]


class Filters(Strict):
    """A job must match every filter that is given. In a name, `*` stands for any text."""

    state: AnyOf = ()
    owner: AnyOf = ()
    group: AnyOf = ()
    account: AnyOf = ()
    project: AnyOf = ()
    queue: AnyOf = ()
    site: AnyOf = ()
    cause: AnyOf = ()
    name: AnyOf = ()
    label: Annotated[tuple[str, ...], Meta(min_length=1, description="All of KEY[=VALUE].")] = ()
    array: str | None = None
    since: Time | None = None
    until: Time | None = None


class Past(Strict):
    as_of: Time | None = None
    known_at: Time | None = None
    position: Number | None = None


class Selection(Filters):
    """The fields of `Past` too, since a struct cannot have two bases with fields."""

    as_of: Time | None = None
    known_at: Time | None = None
    position: Number | None = None


def keywords(query: Strict, *but: str, zone: tzinfo = UTC) -> Any:
    """As the Python API takes them. The server's own zone plays no part."""
    given = {name: value for name, value in structs.asdict(query).items() if name not in but}
    times = {name: in_zone(given[name], zone) for name in _TIMES if given.get(name)}
    return selection.filters(given | times)
