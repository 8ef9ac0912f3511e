"""A site as one worker that has all its capacity."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from heapq import merge

from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Job
from jobledger.domain.matching import Room, backfill, requirements, wording
from jobledger.domain.matching.matcher import Matcher, Scene
from jobledger.domain.matching.meters import Meter, Meters, Used
from jobledger.domain.policy.limits import text_of
from jobledger.domain.policy.state import Policy
from jobledger.domain.simulation.backlog import Entrance
from jobledger.domain.site.state import EVERYONE, Site

_ALL = 1 << 62


def stand_in(site: Site) -> Site:
    """Open whatever it is today, and with its caps left to the pool's own capacity."""
    description = replace(site.description, executor="pool", cpus=None, memory=None, gpus=None)
    owners = site.owners if site.executor else (EVERYONE,)
    return replace(site, state="open", owners=owners, description=description)


class Pool:
    def __init__(
        self, site: Site, capacity: Resources, policy: Policy, meters: Meters, used: Used
    ) -> None:
        self.name, self.free = site.name, capacity
        self.matcher = Matcher(site.name, capacity, site, policy, meters)
        #: By shape, of those that can run here: what its jobs count against.
        self.terms: dict[int, Sequence[Meter]] = {}
        self.entrance = Entrance(self.terms, used)
        #: The runs that have a walltime, by when it ends; the keys are that time and a ticket.
        self._keys: list[tuple[int, int]] = []
        self._bound: list[backfill.Ending] = []
        #: The others, by ticket, and so the oldest first.
        self._unbound: dict[int, Job] = {}

    def admits(self, job: Job) -> bool:
        meters = self.matcher.learn(job)
        if meters is not None:
            self.terms[job.shape] = meters
        return meters is not None

    def obstacle(self, job: Job) -> str:
        """Why it does not admit a job."""
        matcher = self.matcher
        if reason := requirements.exclusion(job, matcher.site) or matcher.capacity.shortfall(
            job.needs
        ):
            return reason
        meters = matcher.meters.of(job, self.name)
        meter = next(each for each in meters if not each.is_soft and not each.room({}))
        if meter.source == "limit":
            return f"it alone would pass the limit {text_of(meter.limit.rule)}"
        return wording.is_too_small(meter)

    def match(self, scene: Scene, now: int) -> Sequence[Job]:
        entrance, resting, free = self.entrance, self.entrance.resting, self.free
        if (front := entrance.front()) is None or not front.jobs:
            return ()
        while True:
            plan = self.matcher.match(front, Room(free), scene, now, _ALL)
            if plan.passed:
                resting.settle(plan)
            if not (resting.heads and plan.is_full and entrance.recall(plan.jobs, free.cpus)):
                return plan.jobs

    def take(self, job: Job, ticket: int, now: int) -> None:
        """Tickets rise with each start."""
        self.free = self.free.less(job.needs)
        if job.needs.walltime is None:
            self._unbound[ticket] = job
            return
        ending = backfill.ending(job, now)
        key = ending[0], ticket
        place = bisect_left(self._keys, key)
        self._keys.insert(place, key)
        self._bound.insert(place, ending)

    def release(self, job: Job, ticket: int, started_at: int) -> None:
        self.free = self.free.less(job.needs, -1)
        if job.needs.walltime is None:
            del self._unbound[ticket]
            return
        place = bisect_left(self._keys, (backfill.ending(job, started_at)[0], ticket))
        del self._keys[place], self._bound[place]

    def endings(self, now: int) -> Iterable[backfill.Ending]:
        unbound = (backfill.ending(job, now) for job in self._unbound.values())
        if self._bound and self._unbound:
            return merge(self._bound, unbound, key=ending_order)
        return self._bound or unbound


def ending_order(ending: backfill.Ending) -> tuple[int, int | None]:
    return ending[0], ending[2].started_at
