"""How things stand now, as the matcher asks for it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Job
from jobledger.domain.matching import backfill, shares
from jobledger.domain.matching.meters import Meters, Used
from jobledger.domain.matching.shares import HOUR, Account, Standing
from jobledger.domain.policy.state import Policy
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import rescue
from jobledger.projections import consumption, queue
from jobledger.store import leases
from jobledger.store.database import Database

Spent = list[tuple[Account, float, float]]


class Spending:
    """Decayed use. That of earlier hours changes only by late reports, so it is read seldom."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._earlier: tuple[object, Spent] = None, []

    def read(self, policy: Policy, now: int) -> Spent:
        edition = now // (HOUR // 6), policy.half_life
        if self._earlier[0] != edition:
            weights = shares.decay(now, policy.half_life)
            del weights[now // HOUR]
            self._earlier = edition, consumption.decayed(self._database, weights)
        return self._earlier[1] + consumption.decayed(self._database, {now // HOUR: 1.0})


class Present:
    """What one transaction, or one question, has read. It serves every site."""

    def __init__(
        self, database: Database, policy: Policy, meters: Meters, spending: Spending, now: int
    ) -> None:
        self.database, self.policy, self.meters, self.now = database, policy, meters, now
        self._spending = spending

    @cached_property
    def load(self) -> list[queue.Load]:
        return queue.load(self.database, self.now)

    @cached_property
    def used(self) -> Used:
        return self.meters.used((each.job, each.job.site, each.count) for each in self.load)

    @cached_property
    def standing(self) -> Standing:
        standing = Standing()
        for account, cost, ended in self.spent():
            standing.spend(account, cost, ended)
        for each in self.load:
            standing.hold(each.job, each.count, each.running, each.starts)
        return standing

    @cached_property
    def active(self) -> list[Job]:
        return queue.active(self.database)

    @cached_property
    def by_worker(self) -> dict[str | None, list[Job]]:
        found: dict[str | None, list[Job]] = {}
        for job in self.active:
            found.setdefault(job.worker, []).append(job)
        return found

    @cached_property
    def workers(self) -> dict[str, WorkerJoined]:
        """Those that are alive."""
        return {
            lease.worker: lease.joined
            for lease in leases.everyone(self.database)
            if not rescue.has_lapsed(lease.seen_at, self.policy, self.now)
        }

    def spent(self) -> Spent:
        return self._spending.read(self.policy, self.now)

    def backlog(self, head: Job, most: int, only: Sequence[int] | None) -> Sequence[Job]:
        return queue.ready(self.database, head, self.now, most, only) or [head]

    def held_at(self, site: str, node: str | None) -> list[Job]:
        """The attempts on a node, or at a whole site."""
        return [
            job
            for worker, joined in self.workers.items()
            if joined.site == site and node in (None, joined.host) and joined.only is None
            for job in self.by_worker.get(worker, ())
        ]


class SiteScene:
    """The matcher's `Scene`, for a worker of one site."""

    def __init__(self, present: Present, site: Site, only: Sequence[int] | None) -> None:
        self._present, self._site, self._only = present, site, only
        #: The queue is known to hold nothing behind its heads.
        self.has_no_backlog = False

    def backlog(self, head: Job, most: int) -> Sequence[Job]:
        return [head] if self.has_no_backlog else self._present.backlog(head, most, self._only)

    def used(self) -> Used:
        return self._present.used

    def standing(self) -> Standing:
        return self._present.standing

    def endings(self, worker: str | None) -> Iterable[backfill.Ending]:
        present = self._present
        held = present.active if worker is None else present.by_worker.get(worker, ())
        return backfill.endings(held, present.now)

    def peers(self) -> Mapping[str, Resources]:
        site = self._site
        return {
            worker: joined.capacity
            for worker, joined in self._present.workers.items()
            if self._only is None and joined.only is None
            if joined.site == site.name and not site.quarantine_of(joined.host)
            # The room of one that feeds a scheduler is of no use to a job that waits for a pilot.
            if not (joined.hands_over and "pilots" in site.description.options)
        }
