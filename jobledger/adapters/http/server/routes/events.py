"""The log: in pages, and as a stream."""

from typing import Annotated

from fastapi import Request, Response
from msgspec import Meta, Struct, field

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.event_filters import audit_query
from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.http.server.event_stream import MEDIA_TYPE, EventStream
from jobledger.adapters.http.server.gate import Caller
from jobledger.adapters.http.server.routes.queries import AnyOf, Time, keywords
from jobledger.adapters.http.server.routes.routing import (
    PAGE,
    Limit,
    Number,
    Routes,
    Strict,
    ledger_of,
)
from jobledger.adapters.http.server.station import station
from jobledger.domain.errors import Refused
from jobledger.engine.access.guard import Guard
from jobledger.engine.messages import AuditQuery

route = Routes("events")


class EventFilters(Strict):
    type: AnyOf = ()
    actor: AnyOf = ()
    job: str | None = None
    site: str | None = None
    cause: AnyOf = ()
    caused_by: str | None = None
    since: Time | None = None
    until: Time | None = None
    after: Annotated[Number, Meta(description="A position in the log.")] | None = None


class EventListing(EventFilters):
    limit: Limit = PAGE


class EventPage(Struct):
    """A page may be short, or empty, before the last. `position` is as far as it has looked."""

    items: list[EventInfo]
    next: str | None
    position: int


class Resuming(Struct):
    position: Number | None = field(default=None, name="Last-Event-ID")


def _audit_query(ledger: Client, query: EventFilters, after: int) -> AuditQuery:
    if after and after > (head := ledger.port.head()):
        raise Refused(f"the log ends at position {head}, before {after}: is it another ledger's?")
    return audit_query(ledger, keywords(query, "after", "limit"))


@route("GET /events", "audit")
def list_events(ledger: Client, query: EventListing) -> EventPage:
    """The events that match, in the order of the log. A type may be a pattern, as in `site.*`."""
    after, limit = query.after or 0, query.limit
    wanted = _audit_query(ledger, query, after)
    page = ledger.port.audit(wanted, after, limit)
    found = page.events
    if len(found) < limit and not page.done:
        # Most filters apply after a page is read, so one longer look saves many requests.
        page = ledger.port.audit(wanted, page.position)
        found = found + page.events
    is_cut = len(found) > limit
    position = found[limit - 1].position if is_cut else page.position
    cursor = str(position) if is_cut or not page.done else None
    return EventPage(list(map(EventInfo.of, found[:limit])), cursor, position)


@route("GET /events/stream", "audit", answer=bytes, answer_type=MEDIA_TYPE)
async def stream_events(
    request: Request, who: Caller, query: EventFilters, headers: Resuming
) -> Response:
    """Server-sent events, whose `id` is the position and whose `data` is an `EventInfo`.

    It begins after `Last-Event-ID`, or else `after`, or else at `since`, or else now.
    """
    after = query.after if headers.position is None else headers.position

    def begin(guard: Guard) -> tuple[AuditQuery, int]:
        ledger = ledger_of(guard)
        start = ledger.port.head() if after is None and not query.since else after or 0
        wanted = _audit_query(ledger, query, start)
        # An unknown type shows here, while there can still be a status.
        ledger.port.audit(wanted, start, 1)
        return wanted, start

    here = station(request)
    return EventStream(here.hub, request.app.state.readers, who, *await who.run(begin))
