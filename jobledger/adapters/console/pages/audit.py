"""Searching the log, from its end backwards."""

import time
from bisect import bisect_right

from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.commands import wording
from jobledger.adapters.console.visit import Page, Visit
from jobledger.domain.event import Recorded
from jobledger.domain.registry import EVENTS
from jobledger.engine.messages import CHUNK, AuditQuery
from jobledger.engine.port import Port

_PAGE = 50
#: Seconds for which a search goes on before it shows what it has.
_PATIENCE, _PAST_PATIENCE = 0.1, 0.6


def search(visit: Visit) -> Page:
    port, job = visit.port, visit.text("job")
    types, actors = (tuple(filter(None, [visit.text(name)])) for name in ("type", "actor"))
    query = AuditQuery(types, actors, job and visit.ledger.resolve(job), visit.text("site"))
    end = min(port.head(), visit.number("before") or 1 << 62)
    if (known_at := visit.cut.known_at) is not None:
        end = bisect_right(range(end), known_at, key=lambda after: _recorded_at(port, after))
    found: list[Recorded] = []
    deadline = time.monotonic() + (_PAST_PATIENCE if visit.is_past else _PATIENCE)
    # One job's events have an index of their own.
    span = end if job else 2 * _PAGE
    while end > 0 and len(found) < _PAGE and time.monotonic() < deadline:
        start = max(end - span, 0)
        found += filter(visit.cut.keeps, reversed(_between(port, query, start, end)))
        end, span = (
            start,
            span * 4 if types and not actors and not visit.is_past else min(span * 4, CHUNK),
        )
    if len(found) > _PAGE:
        found, end = found[:_PAGE], found[_PAGE].position
    events = [(event, wording.event_detail(event)) for event in map(EventInfo.of, found)]
    return Page("audit", {"events": events, "before": end, "types": sorted(EVENTS)})


def _recorded_at(port: Port, after: int) -> int:
    return port.audit(AuditQuery(), after, 1).events[0].recorded_at


def _between(port: Port, query: AuditQuery, after: int, end: int) -> list[Recorded]:
    found: list[Recorded] = []
    while after < end:
        page = port.audit(query, after, min(end - after, CHUNK))
        found += [event for event in page.events if event.position <= end]
        after = end if page.done else page.position
    return found
