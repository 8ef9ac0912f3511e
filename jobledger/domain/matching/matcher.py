"""Which waiting jobs a worker gets. Claims, `why` and what-if all ask this one function."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from heapq import merge
from itertools import takewhile
from operator import itemgetter
from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Job
from jobledger.domain.matching import Room, backfill, division, requirements
from jobledger.domain.matching.backfill import Amounts, Ending, Reservation
from jobledger.domain.matching.front import Front, arrival
from jobledger.domain.matching.meters import MOST_REMEMBERED, Meter, Meters, Used
from jobledger.domain.matching.ranking import Ranking
from jobledger.domain.matching.shares import Standing
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site

#: Where nobody knows which worker will be free first, one more keeps room each time that a job
#: has waited this long.
_PATIENCE = 60 * SECOND


class Scene(Protocol):
    """How things stood when the round began. Each part is asked for only if it matters."""

    def backlog(self, head: Job, most: int) -> Sequence[Job]:
        """The ready jobs of a shape from its head on: all, or at least the first `most`."""

    def used(self) -> Used:
        """By meter, what the attempts that workers hold come to."""

    def standing(self) -> Standing: ...

    def endings(self, worker: str | None) -> Iterable[Ending]:
        """Of the attempts that one worker holds, or that all do; the soonest first."""

    def peers(self) -> Mapping[str, Resources]:
        """The capacity of each of the site's workers that takes jobs."""


class Plan(Struct):
    jobs: list[Job]
    #: The room that is kept on the worker, under None, and under meters, by their keys.
    reservations: dict[Hashable, Reservation]
    #: A meter kept a job back, or it was left to others, so an end elsewhere may bring work.
    is_metered: bool = False
    #: The worker's room ran short, so not every job was tried.
    is_full: bool = True
    #: The heads that a meter kept back. They have been taken from a kept `Front`.
    passed: list[Job] = []


class Matcher:
    """For one worker under one set of rules. It remembers only what follows from those."""

    def __init__(
        self, worker: str, capacity: Resources, site: Site, policy: Policy, meters: Meters
    ) -> None:
        self.worker, self.capacity, self.site, self.policy = worker, capacity, site, policy
        self.meters = meters
        self._pilots = pilots.of(site.executor, site.description.options)
        #: By shape: what its jobs count against, or None if they can never run here.
        self.terms: dict[int, Sequence[Meter] | None] = {}
        self.has_meters = False

    def match(
        self, heads: Sequence[Job] | Front, room: Room, scene: Scene, now: int, most: int
    ) -> Plan:
        """`heads` has the first ready job of each shape, in the order of arrival.

        One who asks again and again can keep a `Front`, of jobs that are `able` and under no
        exhausted meter. It must then be given back the heads that were passed, and told the new
        head of each shape that was given. That is for simulations, which have no pilots.
        """
        plan, cpus = Plan([], {}), room.free.cpus
        if self.site.state != "open":
            return plan
        if isinstance(heads, Front):
            if room.ahead or heads.has_within(cpus):
                _Round(self, room, scene, now, most, plan).play(heads)
        elif room.ahead or any(job.needs.cpus <= cpus for job in heads):
            left = able = self.able(heads)
            if is_its := division.share(room, self._pilots):
                left = list(filter(is_its, able))
            if any(self.terms[job.shape] for job in left):
                left = self.not_exhausted(left, scene.used())
            plan.is_metered = len(left) < len(able)
            _Round(self, room, scene, now, most, plan, is_its).play(Front(left))
        return plan

    def able(self, jobs: Iterable[Job]) -> list[Job]:
        """Those that could ever run on the worker."""
        terms = self.terms
        if len(terms) > MOST_REMEMBERED:
            terms.clear()
        return [
            job
            for job in jobs
            if (terms[job.shape] if job.shape in terms else self.learn(job)) is not None
        ]

    def is_shut(self, job: Job, scene: Scene, but: Container[Hashable] = ()) -> bool:
        """Whether no job of this one's line can be matched now, whatever its shape.

        `but` has the keys of meters to overlook.
        """
        return bool(requirements.refusal(job, self.site)) or any(
            meter.source == "limit"
            and meter.key not in but
            and meter.limit.rule.resource in (None, "ncpus")
            and meter.is_exhausted(scene.used())
            for meter in self.meters.of(job, self.site.name)
        )

    def not_exhausted(self, jobs: list[Job], used: Used) -> list[Job]:
        """Limits come before priority. One that is only short of room may yet keep some."""
        terms = self.terms
        return [j for j in jobs if not any(m.is_exhausted(used) for m in terms[j.shape] or ())]

    def learn(self, job: Job) -> Sequence[Meter] | None:
        """The terms of its shape."""
        meters = self.meters.of(job, self.site.name)
        is_able = (
            self.capacity.room_for(job.needs)
            and not requirements.exclusion(job, self.site)
            and all(meter.is_soft or meter.room({}) for meter in meters)
        )
        self.has_meters = self.has_meters or bool(meters)
        self.terms[job.shape] = found = meters if is_able else None
        return found


class _Round:
    def __init__(
        self,
        matcher: Matcher,
        room: Room,
        scene: Scene,
        now: int,
        most: int,
        plan: Plan,
        is_its: Callable[[Job], bool] | None = None,
    ) -> None:
        self._is_its = is_its
        self._matcher, self._scene, self._now, self._most = matcher, scene, now, most
        self._free, self._ahead, self._plan = room.free, room.ahead, plan
        self._depths = room.depths
        #: By shape: its first job that was given room, and how many more may queue behind those.
        self._turns: dict[int, tuple[Job, int]] = {}
        self._ranking = Ranking(matcher.policy, scene.standing, now)
        self._used: dict[Hashable, int] | None = None
        #: By shape: its backlog, and how many of those have been given.
        self._backlogs: dict[int, tuple[Sequence[Job], int]] = {}
        #: The heads that only a soft limit kept back.
        self._over_soft: list[Job] = []
        self._heeds_soft = True
        #: A job is left waiting for room on the worker.
        self._is_contended = False

    def play(self, front: Front) -> None:
        self._serve(front)
        over_soft = self._over_soft
        if over_soft and not self._is_contended:
            self._heeds_soft = False
            left = self._matcher.not_exhausted(sorted(over_soft, key=arrival), self._totals())
            self._plan.is_metered |= len(left) < len(over_soft)
            self._serve(Front(left))
        if self._turns and not self._plan.reservations:
            self._fill_turns()
        self._plan.is_full = self._is_contended or self._free.cpus <= 0

    def _fill_turns(self) -> None:
        """A very short job's turn is a run of them, or many owners would get one job a round."""
        for job, more in self._turns.values():
            meters = self._matcher.terms[job.shape] or ()
            jobs, given = self._backlogs[job.shape]
            bounds = (self._room_under(meter, job) for meter in meters)
            if count := min(more, len(jobs) - given, self._most - len(self._plan.jobs), *bounds):
                self._give(jobs[given], count, meters, takes_room=False)

    def _serve(self, pending: Front) -> None:
        """Give out what can be given."""
        terms, plan = self._matcher.terms, self._plan
        while pending.jobs and len(plan.jobs) < self._most and (self._free.cpus > 0 or self._ahead):
            job = self._ranking.best(pending)
            allowed = self._most - len(plan.jobs)
            if meters := terms[job.shape]:
                if self._is_over_soft(meters):
                    self._over_soft.append(job)
                    self._pass(job, pending)
                    continue
                for meter in meters:
                    allowed = min(allowed, self._room_under(meter, job))
                if not allowed:
                    self._keep_meters(job, meters, pending)
                    continue
            if fit := self._room_on_worker(job):
                count = 1 if len(pending.jobs) > 1 else min(fit, allowed)
            elif not (count := min(self._room_ahead(job), allowed)):
                is_first = not self._is_contended
                if is_first and not self._keep_worker(job, pending):
                    return
                if self._matcher.policy.order == "fcfs" and not self._matcher.has_meters:
                    return self._backfill_in_order(pending)
                if is_first or self._ranking.is_pairwise(pending):
                    others = pending.fitting(*self._bounds())
                else:
                    others = [each for each in pending.jobs if each.needs.cpus <= self._free.cpus]
                if not (others := [each for each in others if each is not job]):
                    return
                pending = Front(others)
                continue
            pending.advance(job, self._give(job, count, meters or (), bool(fit)))

    def _backfill_in_order(self, pending: Front) -> None:
        """Where only room and arrival count, the many that fit need not be listed and ranked."""
        while len(self._plan.jobs) < self._most and self._free.cpus > 0:
            if (job := pending.oldest_fitting(*self._bounds())) is None:
                return
            pending.advance(job, self._give(job, 1, (), takes_room=True))

    def _is_over_soft(self, meters: Sequence[Meter]) -> bool:
        for meter in meters if self._heeds_soft else ():
            if meter.is_soft and not meter.room(self._totals()):
                return True
        return False

    def _pass(self, job: Job, pending: Front) -> None:
        pending.drop(job.shape)
        self._plan.passed.append(job)

    def _totals(self) -> dict[Hashable, int]:
        if self._used is None:
            self._used = dict(self._scene.used())
        return self._used

    def _room_under(self, meter: Meter, job: Job) -> int:
        if meter.is_soft and not self._heeds_soft:
            return self._most
        room = meter.room(self._used or self._totals())
        if room and (kept := self._plan.reservations.get(meter.key)):
            return min(room, kept.room_for(job.needs, (meter.weight,), self._now))
        return room

    def _room_on_worker(self, job: Job) -> int:
        fit = self._free.room_for(job.needs)
        if fit and (kept := self._plan.reservations.get(None)):
            return min(fit, kept.room_for(job.needs, backfill.of_worker(job.needs), self._now))
        return fit

    def _room_ahead(self, job: Job) -> int:
        """Queueing short jobs up would keep their CPUs from a job that ranks above them."""
        if self._is_contended or job.needs.never_twice:
            return 0
        return self._ahead.get(job.shape, 0)

    def _give(self, job: Job, count: int, meters: Sequence[Meter], takes_room: bool) -> Job | None:
        """Give the job, and those behind it up to `count`. Returns the next of its shape."""
        needs, shape, plan = job.needs, job.shape, self._plan
        depth = 0 if needs.never_twice else self._depths.get(shape, 0)
        if shape in self._backlogs:
            jobs, given = self._backlogs[shape]
        else:
            ahead = 0 if needs.never_twice else self._ahead.get(shape, 0)
            most = min(self._free.room_for(needs) * (1 + depth) + ahead, self._most)
            for meter in meters:
                most = most if meter.is_soft else min(most, meter.room(self._totals()))
            is_last = self._free.cpus <= needs.cpus and not (self._ahead or depth)
            jobs, given = [job] if is_last else self._scene.backlog(job, most + 1), 0
            if self._is_its:
                # Jobs of one shape may ask for different queues and accounts.
                jobs = list(takewhile(self._is_its, jobs))
        count = min(count, len(jobs) - given)
        plan.jobs += [job] if count == 1 else jobs[given : given + count]
        self._backlogs[shape] = jobs, given + count
        self._ranking.give(job, count)
        if takes_room:
            self._free = self._free.less(needs, count)
            if depth:
                self._turns[shape] = job, self._turns.get(shape, (job, 0))[1] + depth * count
            if kept := plan.reservations.get(None):
                kept.give(needs, backfill.of_worker(needs), count, self._now)
        else:
            self._ahead = {s: n for s, n in self._ahead.items() if s != shape}
        for meter in meters:
            used = self._totals()
            used[meter.key] = used.get(meter.key, 0) + meter.weight * count
            if kept := plan.reservations.get(meter.key):
                kept.give(needs, (meter.weight,), count, self._now)
        return jobs[given + count] if given + count < len(jobs) else None

    def _keep_meters(self, job: Job, meters: Sequence[Meter], pending: Front) -> None:
        """A wide job would starve under a limit that narrow ones keep refilling."""
        self._plan.is_metered = True
        self._pass(job, pending)
        if not (pending.jobs or self._over_soft):
            return
        used, kept = self._totals(), self._plan.reservations
        lacking = [m for m in meters if not m.is_soft and not m.room(used)]
        if counts := [meter for meter in lacking if meter.limit.rule.resource is None]:
            return self._pass_alike(self._under(counts[0], job, pending), pending)
        # One that its own limit stops has no claim on what everybody shares.
        for meter in [m for m in lacking if m.limit.rule.scope != "o"] or lacking:
            if meter.key not in kept and (free := meter.amount - used.get(meter.key, 0)) > 0:
                under = self._under(meter, job, pending)
                if self._over_soft or any(its.weight <= free for _, its in under):
                    kept[meter.key] = self._reserve_meter(job, meter, free)
                self._pass_alike(under, pending)

    def _under(self, meter: Meter, job: Job, pending: Front) -> list[tuple[Job, Meter]]:
        """The jobs that count together with this one, each with its own weight."""
        terms, others = self._matcher.terms, pending.jobs
        if meter.limit.rule.scope == "u":
            groups, owner = pending.groups(), job.owner
            others = [o for group in pending.groups_of([owner]) for o in groups[group][owner]]
        return [(o, its) for o in others for its in terms[o.shape] or () if its.key == meter.key]

    def _pass_alike(self, under: list[tuple[Job, Meter]], pending: Front) -> None:
        """Those that the meter stops, and that have no other to keep, need not be ranked."""
        terms = self._matcher.terms
        for job, meter in under if self._ranking.is_pairwise(pending) else ():
            if not self._room_under(meter, job) and (
                len(its := terms[job.shape] or ()) == 1
                or not any(m is not meter and (m.is_soft or m.limit.rule.resource) for m in its)
            ):
                self._pass(job, pending)

    def _reserve_meter(self, job: Job, meter: Meter, free: int) -> Reservation:
        meters, here = self._matcher.meters, self._matcher.site.name

        def takes(other: Job) -> Sequence[int]:
            site = other.site if other.worker else here
            return (sum([m.weight for m in meters.of(other, site) if m.key == meter.key]),)

        if not self._matcher.policy.backfill:
            return Reservation(job, self._now, False, [0])
        ends = self._endings(None)
        if meter.limit.rule.scope == "u":
            ends = (end for end in ends if end[2].owner == job.owner)
        return backfill.reserve(job, (free,), takes, ends, self._now)

    def _keep_worker(self, job: Job, pending: Front) -> bool:
        """The first job that does not fit keeps room. Returns whether others may still be given."""
        self._is_contended, self._ahead = True, {}
        if len(pending.jobs) == 1 or not pending.has_within(self._free.cpus):
            return False
        if not self._matcher.policy.backfill:
            self._plan.reservations[None] = Reservation(job, self._now, False, [0, 0, 0])
            return False
        ends = self._endings(self._matcher.worker)
        room = backfill.reserve(job, astuple(self._free), _of_worker, ends, self._now)
        if self._is_chosen(room):
            self._plan.reservations[None] = room
        return True

    def _bounds(self) -> tuple[Amounts, Amounts, int]:
        """What is free, what of that no job waits for, and for how long the rest can be had."""
        left = [amount if amount > 0 else 0 for amount in astuple(self._free)]
        if kept := self._plan.reservations.get(None):
            return left, [*map(min, left, kept.spare)], kept.at - self._now
        return left, left, 0

    def _endings(self, worker: str | None) -> Iterable[Ending]:
        earlier = self._scene.endings(worker)
        if not self._plan.jobs:
            return earlier
        return merge(earlier, backfill.endings(self._plan.jobs, self._now), key=itemgetter(0))

    def _is_chosen(self, kept: Reservation) -> bool:
        """Whether this worker is one that should keep room. All of them would be a waste."""
        job, me, now = kept.job, self._matcher.worker, self._now
        peers = self._scene.peers()
        if not peers.keys() - {me}:
            return True
        prospects = [_prospect(kept, self._free, me)]
        for worker, free in peers.items():
            if worker != me and free.room_for(job.needs):
                ends = list(self._scene.endings(worker))
                for _, _, other in ends:
                    free = free.less(other.needs)
                there = backfill.reserve(job, astuple(free), _of_worker, ends, now)
                prospects.append(_prospect(there, free, worker))
        prospects.sort()
        wanted = 1 + (now - job.ready_at) // _PATIENCE if prospects[0][0] else 1
        return any(worker == me for *_, worker in prospects[:wanted])


def _of_worker(job: Job) -> Sequence[int]:
    return backfill.of_worker(job.needs)


def _prospect(kept: Reservation, free: Resources, worker: str) -> tuple[bool, int, str]:
    """The soonest that is sure, or else the emptiest, which stays so as it empties."""
    return not kept.is_sure, kept.at if kept.is_sure else -free.cpus, worker
