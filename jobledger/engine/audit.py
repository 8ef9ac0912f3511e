"""Events across all streams."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from jobledger.domain.errors import BadInput
from jobledger.domain.event import Recorded
from jobledger.domain.imports import CLOCK_SKEW
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.registry import EVENTS
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.engine.messages import AuditPage, AuditQuery
from jobledger.projections import jobs
from jobledger.store import codec, log
from jobledger.store.database import Database


def page(database: Database, query: AuditQuery, after: int, limit: int) -> AuditPage:
    types, head = _types(query), log.head(database)
    if query.since is not None and not after:
        # Nothing is recorded before it occurs, except by another scheduler's fast clock.
        after = log.position_at(database, query.since - CLOCK_SKEW - 1)
    prefix = STREAM_PREFIX + query.job if query.job else ""
    found = log.read_after(database, after, head, types, prefix, max(limit, 1))
    done = len(found) < max(limit, 1)
    return AuditPage(_chosen(database, query, found), head if done else found[-1].position, done)


def follow(database: Database, query: AuditQuery, after: int) -> Iterator[Recorded]:
    from jobledger.store.recorder import Recorder

    recorder = Recorder(database)
    try:
        with recorder.subscribe(gt=after, topics=_types(query)) as subscription:
            for n in subscription:
                event = codec.decode(
                    n.id, str(n.originator_id), n.originator_version, n.topic, n.state
                )
                yield from _chosen(database, query, [event])
    finally:
        recorder.close()


def _types(query: AuditQuery) -> list[str]:
    types = []
    for pattern in query.types:
        found = [t for t in EVENTS if fnmatchcase(t, pattern) or fnmatchcase(t, f"job.{pattern}")]
        if not found:
            raise BadInput(f"there is no event type {pattern!r}: choose from {', '.join(EVENTS)}")
        types += found
    if query.causes and not types:
        return [name for name, kind in EVENTS.items() if "cause" in kind.__struct_fields__]
    return types


def _chosen(database: Database, query: AuditQuery, events: list[Recorded]) -> list[Recorded]:
    stream = f"{STREAM_PREFIX}{query.job}"
    events = [
        event
        for event in events
        if (not query.actors or event.actor in query.actors)
        and (query.since is None or event.fact.occurred_at >= query.since)
        and (query.until is None or event.fact.occurred_at < query.until)
        and (query.job is None or stream in (event.stream, event.stream.partition("[")[0]))
        and (not query.causes or getattr(event.fact.data, "cause", None) in query.causes)
        and (query.caused_by is None or _stems_from(event, query.caused_by))
    ]
    return events if query.site is None else _at_site(database, query.site, events)


def _stems_from(event: Recorded, origin: str) -> bool:
    caused_by = event.fact.caused_by or ""
    return caused_by == origin or caused_by.startswith((f"{origin}:", f"{origin}@"))


def _at_site(database: Database, site: str, events: list[Recorded]) -> list[Recorded]:
    """The site's own events, those that name it, and those of the jobs that it last had."""
    ids = {e.stream[len(STREAM_PREFIX) :] for e in events if e.stream.startswith(STREAM_PREFIX)}
    streams = {STREAM_PREFIX + job.id for job in jobs.load(database, ids) if job.site == site}
    streams.add(SITE_PREFIX + site)
    return [e for e in events if e.stream in streams or getattr(e.fact.data, "site", None) == site]
