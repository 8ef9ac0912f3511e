"""Telling the ledger's own jobs and pilots among the records of a site's scheduler."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from jobledger.domain.event import Fact
from jobledger.domain.imports import CLOCK_SKEW
from jobledger.domain.job import observed
from jobledger.domain.job.attempts import attempts
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.records import Record
from jobledger.domain.quantities import SECOND
from jobledger.domain.site import pilots
from jobledger.domain.worker import WORKER_PREFIX, WorkerJoined
from jobledger.projections import dispatches, queue, settings
from jobledger.store import log
from jobledger.store.database import Database

#: From when to when a job with some id was ours.
Period = tuple[int, int]
#: How the batch executor begins the name of a job, with our number for it.
_OUR_NAME = re.compile(r"jl-([0-9]{1,18})[^0-9]")
_FOR_EVER = 1 << 62
#: How long a pilot may have waited in the scheduler's queue before it joined.
_QUEUEING = 7 * 86400 * SECOND


class PilotIndex:
    """The ids of the pilots that have joined. Each question reads only what the log has gained."""

    def __init__(self, database: Database) -> None:
        self._database, self._position = database, 0
        self._periods: dict[tuple[str, str], list[Period]] = {}

    @cached_property
    def ledger(self) -> str:
        return settings.ledger_uuid(self._database)

    def periods(self) -> dict[tuple[str, str], list[Period]]:
        """By site and id."""
        database, head = self._database, log.head(self._database)
        while page := log.read_after(
            database, self._position, head, [WorkerJoined.TYPE], WORKER_PREFIX
        ):
            for event in page:
                joined, at = event.fact.data, event.fact.occurred_at
                if isinstance(joined, WorkerJoined) and joined.pilot:
                    period = at - _QUEUEING, max(at, joined.leaves_at or at)
                    self._periods.setdefault((joined.site, joined.pilot), []).append(period)
            self._position = page[-1].position
        self._position = head
        return self._periods


class Ours:
    """An id alone proves nothing, since schedulers reuse them: the times must agree too."""

    def __init__(
        self, database: Database, site: str, index: PilotIndex, records: Sequence[Record]
    ) -> None:
        ids = {record.native_id for record in records}
        joined, name = index.periods(), pilots.name_prefix(index.ledger, site)
        self._periods = {id: list(joined[site, id]) for id in ids if (site, id) in joined}
        sent = (*_dispatched(database, site, ids), *_under_way(database, site, records))
        for id, period in (*sent, *_named(name, records)):
            self._periods.setdefault(id, []).append(period)
        #: Those of the records' ids that have ever been ours.
        self.native_ids = sorted(self._periods)

    def has(self, native_id: str, fact: Fact) -> bool:
        at = observed.sighting(fact).submitted_at or fact.occurred_at
        periods = self._periods[native_id]
        return any(first - CLOCK_SKEW <= at <= last + CLOCK_SKEW for first, last in periods)


def _dispatched(database: Database, site: str, ids: set[str]) -> Iterator[tuple[str, Period]]:
    """A job is submitted, and perhaps requeued, between its attempt's match and its end."""
    found = dispatches.find(database, site, ids)
    streams = log.read_named(database, {STREAM_PREFIX + each.job for each in found})
    for each in found:
        for attempt in attempts(event.fact for event in streams[STREAM_PREFIX + each.job]):
            if attempt.number == each.attempt:
                yield each.native_id, (attempt.matched_at or each.at, attempt.ended_at or _FOR_EVER)


def _named(prefix: str, records: Sequence[Record]) -> Iterator[tuple[str, Period]]:
    """Pilots that have not joined, or never will, are known by their name."""
    for record in records:
        if _name(record).startswith(prefix):
            yield record.native_id, (record.facts[0].occurred_at, record.facts[-1].occurred_at)


def _under_way(
    database: Database, site: str, records: Sequence[Record]
) -> Iterator[tuple[str, Period]]:
    """Those that the scheduler has taken, and whose ids their worker has yet to report."""
    named = [(r, int(found[1])) for r in records if (found := _OUR_NAME.match(_name(r)))]
    active = queue.active(database) if named else []
    unsure = {job.number: job for job in active if job.site == site and job.native_id is None}
    for record, number in named:
        if number in unsure:
            yield record.native_id, (unsure[number].ready_at, _FOR_EVER)


def _name(record: Record) -> str:
    return (observed.sighting(record.facts[0]).name or "") if record.facts else ""
