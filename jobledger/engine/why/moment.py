"""The queue and the workers at the moment that `why` is asked about."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.state import STALLED, Job, lines_for
from jobledger.domain.matching import shares
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.meters import Meters
from jobledger.domain.matching.ranking import Ranking, arrival
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.past import cuts
from jobledger.engine.scheduling.scene import Present, SiteScene, Spending, Spent
from jobledger.projections import consumption, queue, settings
from jobledger.projections.past import backlog
from jobledger.projections.queue import Bounds
from jobledger.store.database import Database

#: Of a line. Where every job has a shape of its own, reading all would make an answer slow.
MOST_SHAPES = 2000


class Moment(Present):
    def __init__(self, database: Database, cut: Cut, now: int, asked: Job | None = None) -> None:
        policy, limits, _ = settings.rules(database, cut)
        self.sites = settings.sites_at(database, cut)
        meters = Meters("max_run", limits, self.sites)
        super().__init__(database, policy, meters, Spending(database), now)
        self._asked = asked
        self._most = MOST_SHAPES if asked else None
        self._heads: dict[str, list[Job]] = {}
        #: The sites whose heads may not all have been read.
        self.crowded: set[str] = set()

    def ranking(self) -> Ranking:
        return Ranking(self.policy, lambda: self.standing, self.now)

    def scene(self, site: Site, only: Sequence[int] | None = None) -> SiteScene:
        return SiteScene(self, site, only)

    def heads(self, matcher: Matcher) -> list[Job]:
        """The first ready job of each shape, in the order of arrival."""
        site, scene = matcher.site.name, self.scene(matcher.site)
        if site not in self._heads:
            spans = lines_for(site)
            shared = {m.key for m in self.meters.of(self._asked, site)} if self._asked else ()

            def matters(job: Job) -> bool:
                """A shut line stands in the way only of those that the same limit shuts."""
                is_here = any(first <= (job.line or 0) <= last for first, last in spans)
                return is_here and not matcher.is_shut(job, scene, but=shared)

            # This takes a transaction of its own.
            scene.used()
            heads: dict[int, Job] = {}
            for job in sorted(self._read_heads(site, matters), key=arrival):
                heads.setdefault(job.shape, job)
            if max(Counter(job.line for job in heads.values()).values(), default=0) >= MOST_SHAPES:
                self.crowded.add(site)
            self._heads[site] = [job for job in heads.values() if job.ready_at <= self.now]
        return self._heads[site]

    def _read_heads(self, site: str, matters: Callable[[Job], bool]) -> list[Job]:
        return queue.all_heads(self.database, site, matters, self._most)

    def count_before(self, bounds: Bounds, most: int) -> int:
        return queue.count_before(self.database, bounds, most)


class PastMoment(Moment):
    """Heartbeats are not history, so a worker counts as alive unless its jobs had stalled."""

    def __init__(self, database: Database, cut: Cut, now: int, asked: Job) -> None:
        super().__init__(database, cut, now, asked)
        self._cut = cuts.reach(database, cut)

    @cached_property
    def _backlog(self) -> backlog.Backlog:
        with cuts.reading(self.database, scan=False):
            return backlog.Backlog(self.database, self._cut)

    def _reading(self) -> AbstractContextManager[None]:
        return cuts.reading(self.database, scan=not self._backlog.is_small)

    def _fold(self, ids: Sequence[str]) -> list[Job]:
        return [job for job, _ in cuts.fold(self.database, ids, self._cut)]

    @cached_property
    def active(self) -> list[Job]:
        with self._reading():
            ids = self._backlog.active()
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
        with cuts.reading(self.database, scan=False):
            lately = backlog.ended(self.database, hour * shares.HOUR, self.now)
        return consumption.decayed(self.database, weights) + [
            (account, shares.width(needs) * duration, shares.width(needs) * count)
            for account, needs, duration, count in lately
        ]

    def backlog(self, head: Job, most: int, only: Sequence[int] | None) -> Sequence[Job]:
        return [head]

    def _read_heads(self, site: str, matters: Callable[[Job], bool]) -> list[Job]:
        with self._reading():
            still = self._backlog.still_heads(site, matters, self._most, self.now)
            moved = [job.id for job in self._backlog.moved_heads() if matters(job)]
        return still + self._fold(moved)

    def count_before(self, bounds: Bounds, most: int) -> int:
        with self._reading():
            return self._backlog.count_before(bounds, most)


def at(database: Database, cut: Cut, now: int, asked: Job) -> Moment:
    return (Moment if cut == PRESENT else PastMoment)(database, cut, now, asked)
