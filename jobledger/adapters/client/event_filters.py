"""Event filters as keyword arguments."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from jobledger.adapters.client.connection import Connection, Id
from jobledger.adapters.client.times import Time, datetime_or_none
from jobledger.engine.messages import AuditQuery


class EventFilters(TypedDict, total=False):
    """An event must match every filter given, and any one of that filter's values."""

    #: Such as `job.failed` or `site.*`.
    type: str | Sequence[str]
    actor: str | Sequence[str]
    job: Id | None
    site: str | None
    cause: str | Sequence[str]
    caused_by: str | None
    since: Time | None
    until: Time | None


def several(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def audit_query(ledger: Connection, filters: EventFilters) -> AuditQuery:
    for name in filters.keys() - EventFilters.__optional_keys__:
        raise TypeError(f"there is no event filter {name!r}")
    job, since, until = filters.get("job"), filters.get("since"), filters.get("until")
    parsed = ledger.filter(cause=filters.get("cause") or None, since=since, until=until)
    return AuditQuery(
        several(filters.get("type", ())),
        several(filters.get("actor", ())),
        None if job is None else ledger.resolve(job),
        filters.get("site"),
        parsed.since,
        parsed.until,
        parsed.cause,
        filters.get("caused_by"),
    )


def filters_of(query: AuditQuery) -> dict[str, Any]:
    """Those that are set."""
    since, until = datetime_or_none(query.since), datetime_or_none(query.until)
    found = {
        "type": query.types, "actor": query.actors, "job": query.job, "site": query.site,
        "cause": query.causes, "caused_by": query.caused_by, "since": since, "until": until,
    }  # fmt: skip
    return {name: value for name, value in found.items() if value}
