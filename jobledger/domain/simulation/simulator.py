"""Plays a workload through the matcher, from one arrival or end to the next."""

from bisect import insort
from collections.abc import Hashable, Iterable, Mapping, Sequence
from heapq import heappop, heappush, merge
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import WAITING, Job, Needs
from jobledger.domain.matching.backfill import Ending, turning_points
from jobledger.domain.matching.front import Front
from jobledger.domain.matching.meters import Meters, Used
from jobledger.domain.matching.ranking import Ranking
from jobledger.domain.matching.shares import Standing
from jobledger.domain.simulation.backlog import Line
from jobledger.domain.simulation.pool import Pool, ending_order, stand_in
from jobledger.domain.simulation.resting import own_meters
from jobledger.domain.simulation.scenario import Setup
from jobledger.domain.simulation.spending import Spending
from jobledger.domain.simulation.workload import Kind, Workload

_NEVER = 1 << 62
_MOST_REASONS = 3


class Slot(Struct, frozen=True, gc=False):
    """When and where a run took place."""

    arrived_at: int
    started_at: int
    site: str


class Schedule(Struct):
    #: For each of the workload's runs; None for one that can never start.
    slots: list[Slot | None]
    #: By kind: why its runs can never start.
    obstacles: dict[int, str] = {}


def simulate(workload: Workload, setup: Setup, capacities: Mapping[str, Resources]) -> Schedule:
    return _Simulator(workload, setup, capacities).play()


class _Simulator:
    """It is also the matcher's `Scene`."""

    def __init__(
        self, workload: Workload, setup: Setup, capacities: Mapping[str, Resources]
    ) -> None:
        self._runs, self._setup, self._now = workload.runs, setup, 0
        self._schedule = Schedule([None] * len(workload.runs))
        self._used: dict[Hashable, int] = {}
        self._spending = Spending(setup.policy.half_life)
        self._is_shared = setup.policy.order != "fcfs"
        sites = [stand_in(setup.sites[name]) for name in sorted(setup.sites)]
        meters = Meters("max_run", setup.limits, sites)
        self._pools = {
            site.name: Pool(site, capacities[site.name], setup.policy, meters, self._used)
            for site in sites
        }
        #: When each running job ends, its ticket, its place in the workload, its pool, and itself.
        self._ends: list[tuple[int, int, int, Pool, Job]] = []
        self._tickets = 0
        #: By kind, which serves as the shape.
        self._models = [self._model(shape, kind) for shape, kind in enumerate(workload.kinds)]
        self._lines = [self._line(model) for model in self._models]
        #: Retries whose time has become known, each with its place in the workload.
        self._retries: list[tuple[int, int]] = []
        #: When a running job's expected end will bear differently on its meters, and its ticket.
        self._alarms: list[tuple[int, int, Pool, Job]] = []
        self._has_unbound = any(model.needs.walltime is None for model in self._models)
        # Otherwise a stopped account, just by being there, may change the order of the others.
        if Ranking(setup.policy, self.standing, 0).is_pairwise(Front(self._models)):
            pools = self._pools.values()
            own = own_meters((self._models[s], its) for p in pools for s, its in p.terms.items())
            for pool in pools:
                pool.entrance.let_rest(own)

    def _model(self, shape: int, kind: Kind) -> Job:
        return Job(
            kind.array or 0, 0, 1, WAITING, 0, None, 0, 0, shape, self._placed(kind), kind.owner,
            kind.group, project=kind.project,
        )  # fmt: skip

    def _placed(self, kind: Kind) -> Needs:
        """A site that only holds imported history takes none of the ledger's own jobs unasked."""
        needs, setup = kind.needs, self._setup
        if not needs.sites:
            imported = [name for name, site in setup.sites.items() if site.executor is None]
            return replace(needs, banned_sites=(*needs.banned_sites, *imported))
        more = [name for name, others in setup.takes_from.items() if {*others} & {*needs.sites}]
        return replace(needs, sites=(*needs.sites, *more)) if more else needs

    def _line(self, model: Job) -> Line:
        line, needs = Line(), model.needs
        names = [
            name
            for name in dict.fromkeys(needs.sites or self._pools)
            if name in self._pools and name not in needs.banned_sites
        ]
        pools = [self._pools[name] for name in names]
        line.entrances = [pool.entrance for pool in pools if pool.admits(model)]
        if not line.entrances:
            reasons = [f"at {pool.name}, {pool.obstacle(model)}" for pool in pools[:_MOST_REASONS]]
            gone = f"there is no site {' or '.join(needs.sites) or 'that runs such jobs'}"
            self._schedule.obstacles[model.shape] = "; ".join(reasons) or gone
        return line

    def play(self) -> Schedule:
        runs, ends, retries, alarms = self._runs, self._ends, self._retries, self._alarms
        firsts = [
            (run.arrived_at, index)
            for index, run in enumerate(runs)
            if self._lines[run.kind].entrances and not self._is_retry(index)
        ]
        firsts.sort(reverse=True)
        pools = list(self._pools.values())
        while firsts or ends or retries:
            self._now = now = min(
                firsts[-1][0] if firsts else _NEVER,
                ends[0][0] if ends else _NEVER,
                retries[0][0] if retries else _NEVER,
            )
            self._spending.advance(now)
            while ends and ends[0][0] == now:
                self._end(*heappop(ends)[1:])
            while retries and retries[0][0] == now:
                insort(firsts, heappop(retries), key=_latest_first)
            while firsts and firsts[-1][0] == now:
                self._arrive(firsts.pop()[1])
            while alarms and alarms[0][0] <= now:
                _, _, pool, job = heappop(alarms)
                self._count(job, pool, 0)
            for pool in pools:
                if pool.entrance.heads and pool.free.cpus:
                    for job in pool.match(self, now):
                        self._start(job, pool)
        assert not any(line.jobs for line in self._lines), "a job was left on an empty site"
        return self._schedule

    def _is_retry(self, index: int) -> bool:
        """Whether the run waits for the end of the one before it, which is so if that can run."""
        run, before = self._runs[index], self._runs[index - 1]
        return (
            index > 0
            and run.number == before.number
            and run.element == before.element
            and bool(self._lines[run.kind].entrances and self._lines[before.kind].entrances)
        )

    def _arrive(self, index: int) -> None:
        run = self._runs[index]
        line = self._lines[run.kind]
        job = replace(
            self._models[run.kind], number=run.number, element=run.element, ready_at=self._now
        )
        line.jobs.append(job)
        line.runs.append(index)
        if len(line.jobs) == 1:
            for entrance in line.entrances:
                entrance.put(job)

    def _start(self, job: Job, pool: Pool) -> None:
        line, now = self._lines[job.shape], self._now
        line.jobs.popleft()
        index = line.runs.popleft()
        for entrance in line.entrances:
            if line.jobs:
                entrance.put(line.jobs[0])
            else:
                entrance.drop(job.shape)
        self._schedule.slots[index] = Slot(job.ready_at, now, pool.name)
        job = replace(job, site=pool.name, worker=pool.name, started_at=now)
        self._tickets += 1
        pool.take(job, self._tickets, now)
        run = self._runs[index]
        ends_at = now + run.ended_at - run.started_at
        heappush(self._ends, (ends_at, self._tickets, index, pool, job))
        if pool.terms[job.shape]:
            self._count(job, pool, 1)
            for at in turning_points(job, now, self._has_unbound):
                if now < at < ends_at:
                    heappush(self._alarms, (at, self._tickets, pool, job))
        if self._is_shared:
            self._spending.hold(job, 1, 1, now)

    def _end(self, ticket: int, index: int, pool: Pool, job: Job) -> None:
        runs, started_at = self._runs, job.started_at or 0
        pool.release(job, ticket, started_at)
        if pool.terms[job.shape]:
            self._count(job, pool, -1)
        if self._is_shared:
            self._spending.end(job, started_at, self._now)
        if index + 1 < len(runs) and self._is_retry(index + 1):
            pause = max(runs[index + 1].arrived_at - runs[index].ended_at, 0)
            heappush(self._retries, (self._now + pause, index + 1))

    def _count(self, job: Job, pool: Pool, sign: int) -> None:
        for meter in pool.terms[job.shape]:
            self._used[meter.key] = self._used.get(meter.key, 0) + sign * meter.weight
            for each in self._pools.values():
                each.entrance.moved.add(meter.key)

    def backlog(self, head: Job, most: int) -> Sequence[Job]:
        return list(islice(self._lines[head.shape].jobs, most))

    def used(self) -> Used:
        return self._used

    def standing(self) -> Standing:
        return self._spending

    def endings(self, worker: str | None) -> Iterable[Ending]:
        if worker is not None:
            return self._pools[worker].endings(self._now)
        each = [pool.endings(self._now) for pool in self._pools.values()]
        return each[0] if len(each) == 1 else merge(*each, key=ending_order)

    def peers(self) -> Mapping[str, Resources]:
        return {}


def _latest_first(arrival: tuple[int, int]) -> tuple[int, int]:
    return -arrival[0], -arrival[1]
