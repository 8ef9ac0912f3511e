"""Keeping room for a job that does not fit yet, and letting others use it meanwhile."""

from collections.abc import Callable, Iterable, Sequence
from operator import add, ge, sub

from msgspec import Struct

from jobledger.domain.job.state import Job, Needs
from jobledger.domain.matching.shares import HOUR
from jobledger.domain.quantities import SECOND

#: When an attempt is expected to end, whether its walltime makes that sure, and its job.
Ending = tuple[int, bool, Job]
Amounts = Sequence[int]
_ANY_NUMBER = 1 << 62


def ending(job: Job, now: int) -> Ending:
    """An attempt with no walltime is always expected to run for another hour."""
    if job.needs.walltime is None:
        return now + HOUR, False, job
    return (job.started_at or now) + int(job.needs.walltime * SECOND), True, job


def endings(active: Iterable[Job], now: int) -> list[Ending]:
    """The soonest first. Of those with no walltime it is the oldest, so that a reservation never
    comes to wait for a job that it let pass."""
    found = (ending(job, now) for job in active)
    return sorted(found, key=lambda each: (each[0], each[2].started_at or now))


def turning_points(job: Job, now: int, beside_unbound: bool) -> Sequence[int]:
    """When a running job's ending falls due, or changes places with those of no walltime."""
    at, is_bound, _ = ending(job, now)
    if not is_bound:
        return ()
    return (at, at - HOUR, at - HOUR + 1) if beside_unbound else (at,)


def of_worker(needs: Needs) -> Amounts:
    return needs.cpus or 1, needs.memory or 0, needs.gpus


class Reservation(Struct):
    job: Job
    #: When it is expected to fit.
    at: int
    is_sure: bool
    #: What will be free then, beyond what it needs.
    spare: list[int]

    def room_for(self, needs: Needs, amounts: Amounts, now: int) -> int:
        """For how many jobs that take these amounts, with no delay to the one that waits."""
        if self._ends_in_time(needs, now):
            return _ANY_NUMBER
        room = _ANY_NUMBER
        for left, each in zip(self.spare, amounts, strict=True):
            if each and left < each * room:
                room = left // each
        return room

    def give(self, needs: Needs, amounts: Amounts, count: int, now: int) -> None:
        if not self._ends_in_time(needs, now):
            pairs = zip(self.spare, amounts, strict=True)
            self.spare = [max(left - each * count, 0) for left, each in pairs]

    def _ends_in_time(self, needs: Needs, now: int) -> bool:
        return needs.walltime is not None and now + needs.walltime * SECOND <= self.at


def reserve(
    job: Job, free: Amounts, takes: Callable[[Job], Amounts], ends: Iterable[Ending], now: int
) -> Reservation:
    """`ends` are in order, and `takes` gives what a job holds of the things that are `free`."""
    wanted, then, at, is_sure = takes(job), free, now, True
    for ends_at, is_bound, other in ends:
        if (ends_at > at or not is_bound) and all(map(ge, then, wanted)):
            break
        if any(amounts := takes(other)):
            then = [*map(add, then, amounts)]
            at, is_sure = ends_at if ends_at > at else at, is_sure and is_bound
    return Reservation(job, at, is_sure, [n if n > 0 else 0 for n in map(sub, then, wanted)])
