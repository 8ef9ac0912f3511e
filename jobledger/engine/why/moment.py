"""The queue and the workers at the moment that `why` is asked about."""

from collections.abc import Sequence
from functools import cached_property

from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.state import STALLED, Job
from jobledger.domain.matching import shares
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.meters import Meters
from jobledger.domain.matching.ranking import Ranking, arrival
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.past import cuts
from jobledger.engine.scheduling.heads import Heads
from jobledger.engine.scheduling.scene import Present, SiteScene, Spending, Spent
from jobledger.projections import consumption, queue, settings
from jobledger.projections.past import backlog
from jobledger.store.database import Database

Bounds = Sequence[tuple[Job, tuple[int, int, int]]]


class Moment(Present):
    def __init__(self, database: Database, cut: Cut, now: int) -> None:
        policy, limits, _ = settings.rules(database, cut)
        self.sites = settings.sites_at(database, cut)
        meters = Meters("max_run", limits, self.sites)
        super().__init__(database, policy, meters, Spending(database), now)

    def ranking(self) -> Ranking:
        return Ranking(self.policy, lambda: self.standing, self.now)

    def scene(self, site: Site, only: Sequence[int] | None = None) -> SiteScene:
        return SiteScene(self, site, only)

    def heads(self, matcher: Matcher) -> list[Job]:
        """The first ready job of each shape, in the order of arrival."""
        found = Heads(self.database, matcher).read(self.scene(matcher.site), self.ranking())
        return [job for job in found if job.ready_at <= self.now]

    def count_before(self, bounds: Bounds, most: int) -> int:
        return queue.count_before(self.database, bounds, most)


class PastMoment(Moment):
    """Heartbeats are not history, so a worker counts as alive unless its jobs had stalled."""

    def __init__(self, database: Database, cut: Cut, now: int) -> None:
        super().__init__(database, cut, now)
        self._cut = cuts.reach(database, cut)

    def _fold(self, ids: Sequence[str]) -> list[Job]:
        return [job for job, _ in cuts.fold(self.database, ids, self._cut)]

    @cached_property
    def active(self) -> list[Job]:
        with cuts.reading(self.database, scan=True):
            ids = backlog.active(self.database, self._cut)
        return self._fold(ids)

    @cached_property
    def load(self) -> list[queue.Load]:
        return [
            queue.Load(j, 1, int(j.started_at is not None), j.started_at or 0) for j in self.active
        ]

    @cached_property
    def workers(self) -> dict[str, WorkerJoined]:
        silent = {job.worker for job in self.active if job.state is STALLED}
        joined = settings.workers_at(self.database, self._cut)
        return {worker: each for worker, each in joined.items() if worker not in silent}

    def spent(self) -> Spent:
        weights, hour = shares.decay(self.now, self.policy.half_life), self.now // shares.HOUR
        del weights[hour]
        with cuts.reading(self.database, scan=True):
            lately = backlog.ended(self.database, hour * shares.HOUR, self.now)
        return consumption.decayed(self.database, weights) + [
            (account, shares.width(needs) * duration, shares.width(needs) * count)
            for account, needs, duration, count in lately
        ]

    def backlog(self, head: Job, most: int, only: Sequence[int] | None) -> Sequence[Job]:
        return [head]

    @cached_property
    def _heads(self) -> list[Job]:
        with cuts.reading(self.database, scan=True):
            ids = backlog.heads(self.database, self._cut)
        return sorted((job for job in self._fold(ids) if job.ready_at <= self.now), key=arrival)

    def heads(self, matcher: Matcher) -> list[Job]:
        return self._heads

    def count_before(self, bounds: Bounds, most: int) -> int:
        with cuts.reading(self.database, scan=True):
            return backlog.count_before(self.database, self._cut, bounds, most)


def at(database: Database, cut: Cut, now: int) -> Moment:
    return (Moment if cut == PRESENT else PastMoment)(database, cut, now)
