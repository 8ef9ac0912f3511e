"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from jobledger.domain.errors import BadInput
from jobledger.domain.event import Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id, split_id
from jobledger.domain.job.state import Job, State
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import CHUNK, Summary
from jobledger.engine.past import cuts, mending, usage
from jobledger.engine.past import messages as m
from jobledger.projections import jobs, settings
from jobledger.projections.past import follower, timeline
from jobledger.store import log, readers
from jobledger.store.database import Database

if TYPE_CHECKING:
    from jobledger.domain.simulation.comparison import Comparison
    from jobledger.domain.simulation.simulator import Slot
    from jobledger.engine.past.what_if import WhatIfQuery


class PastService:
    def __init__(self, database: Database, set_up: Callable[[], Database]) -> None:
        self._database, self._set_up = database, set_up

    def catch_up(self, wait: bool = False) -> m.Progress:
        position, head = follower.position(self._database), log.head(self._database)
        if position < head:
            position = follower.advance(self._database, head, wait)
        return m.Progress(position, head)

    def rebuild(self, only: m.Projection | None = None) -> m.Differences:
        return mending.rebuild(self._database, (only,) if only else follower.TABLES)

    def compare(self) -> m.Differences:
        return mending.compare(self._database)

    def time_of(self, cut: Cut) -> int:
        return cuts.time_of(self._database, cut)

    def page(self, wanted: JobFilter, after: str | None, cut: Cut, limit: int = CHUNK) -> list[Job]:
        cut = cuts.reach(self._database, cut)
        with cuts.reading(self._database, scan=False):
            start = split_id(after) if after else None
            ids = timeline.page(self._database, wanted, cut, start, limit)
        return [job for job, _ in cuts.fold(self._database, ids, cut)]

    def newest(self, wanted: JobFilter, limit: int, cut: Cut) -> list[Summary]:
        database = self._database
        cut = cuts.reach(database, cut)
        with cuts.reading(database, scan=False):
            found = cuts.fold(database, timeline.newest(database, wanted, cut, limit), cut)
            return [Summary(job, self._elements(job, cut)) for job, _ in found]

    def _elements(self, job: Job, cut: Cut) -> dict[State, int] | None:
        if job.array_size is None:
            return None
        return timeline.count(self._database, JobFilter(numbers=(job.number,)), cut)

    def count(self, wanted: JobFilter, cut: Cut) -> dict[State, int]:
        cut = cuts.reach(self._database, cut)
        with cuts.reading(self._database, scan=True):
            return timeline.count(self._database, wanted, cut)

    def usage(self, query: m.UsageQuery) -> m.Usage:
        return usage.report(self._database, query)

    def totals(self, query: m.UsageQuery) -> list[m.Totals]:
        return usage.totals(self._database, query)

    def allocations(self, ids: list[str], cut: Cut) -> dict[str, int]:
        if len(ids) > CHUNK:
            raise BadInput(f"ask for the allocations of at most {CHUNK:,} jobs at a time")
        return {
            job.id: attempt.cpus
            for job, kept in cuts.fold(self._database, list(map(parse_id, ids)), cut)
            for attempt in jobs.attempts_of(kept)[-1:]
            if attempt.cpus is not None
        }

    def what_if(self, query: "WhatIfQuery") -> "Comparison[Slot]":
        from jobledger.engine.past import what_if

        return what_if.answer(self._database, query)

    def sites(self, cut: Cut) -> list[Site]:
        return settings.sites_at(self._database, cut)

    def workers(self, cut: Cut) -> dict[str, WorkerJoined]:
        return settings.workers_at(self._database, cut)

    def grant_views(self, role: str) -> bool:
        return readers.grant(self._set_up(), role)
