"""The front of the queue, indexed so that a round need not look at all of it."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Sequence
from math import inf
from operator import attrgetter, itemgetter

from jobledger.domain.job.state import Job
from jobledger.domain.matching.backfill import Amounts
from jobledger.domain.quantities import SECOND

#: A job's place in the order of arrival.
arrival: Callable[[Job], tuple[int, int, int]] = attrgetter("ready_at", "number", "element")
#: By group and owner, in the order of arrival.
Groups = dict[str | None, dict[str | None, list[Job]]]
#: By CPUs, in the order of walltime and then of arrival.
_Widths = dict[int, list[tuple[float, tuple[int, int, int], Job]]]
_span, _arrival = itemgetter(0), itemgetter(1)


class Front:
    """One job of each shape. An index is made when first asked for, and kept up from then on."""

    __slots__ = ("_groups", "_priorities", "_widths", "heads", "jobs")

    def __init__(self, jobs: Sequence[Job] = ()) -> None:
        #: In the order of arrival.
        self.jobs = list(jobs)
        #: By shape.
        self.heads = {job.shape: job for job in jobs} if jobs else {}
        self._groups: Groups | None = None
        self._priorities: dict[int, int] = {}
        self._widths: _Widths | None = None

    def put(self, job: Job) -> None:
        """In the place of its shape's job, if there is one."""
        if job.shape in self.heads:
            if self.heads[job.shape] is job:
                return
            self.drop(job.shape)
        self.heads[job.shape] = job
        _insert(self.jobs, job)
        if self._groups is not None:
            self._add_to_groups(self._groups, job)
        if self._widths is not None:
            insort(self._widths.setdefault(job.needs.cpus, []), (*_length(job), job))

    def drop(self, shape: int) -> None:
        job = self.heads.pop(shape, None)
        if job is None:
            return
        if not self.heads:
            self.jobs, self._groups, self._widths = [], None, None
            return
        _remove(self.jobs, job)
        needs = job.needs
        if self._groups is not None:
            owners = self._groups[job.group]
            _remove(owners[job.owner], job)
            if not owners[job.owner]:
                del owners[job.owner]
                if not owners:
                    del self._groups[job.group]
            if left := self._priorities.pop(needs.priority) - 1:
                self._priorities[needs.priority] = left
        if self._widths is not None:
            alike = self._widths[needs.cpus]
            del alike[bisect_left(alike, _length(job))]
            if not alike:
                del self._widths[needs.cpus]

    def groups(self) -> Groups:
        if self._groups is None:
            self._groups, self._priorities = {}, {}
            for job in self.jobs:
                self._add_to_groups(self._groups, job)
        return self._groups

    def top_priority(self) -> int | None:
        """None if all have the same."""
        self.groups()
        return max(self._priorities) if len(self._priorities) > 1 else None

    def has_within(self, cpus: int) -> bool:
        """Whether any job needs no more CPUs."""
        if len(self.jobs) < 2:
            return bool(self.jobs) and self.jobs[0].needs.cpus <= cpus
        return min(self._by_width()) <= cpus

    def fitting(self, free: Amounts, lasting: Amounts, span: int) -> list[Job]:
        """Those that fit in what is `lasting`, or in what is `free` if they end within `span`."""
        near = self.jobs
        if self._widths is not None:
            found = []
            for width, alike in self._widths.items():
                if width <= free[0]:
                    is_lasting = width <= lasting[0]
                    found += alike if is_lasting else alike[: bisect_right(alike, span, key=_span)]
            found.sort(key=_arrival)
            near = [job for _, _, job in found]
        return [
            job
            for job in near
            for needs in [job.needs]
            for is_short in [needs.walltime is not None and needs.walltime * SECOND <= span]
            for cpus, memory, gpus in [free if is_short else lasting]
            if needs.cpus <= cpus and (needs.memory or 0) <= memory and needs.gpus <= gpus
        ]

    def _add_to_groups(self, groups: Groups, job: Job) -> None:
        _insert(groups.setdefault(job.group, {}).setdefault(job.owner, []), job)
        self._priorities[job.needs.priority] = self._priorities.get(job.needs.priority, 0) + 1

    def _by_width(self) -> _Widths:
        if self._widths is None:
            self._widths = {}
            for job in self.jobs:
                insort(self._widths.setdefault(job.needs.cpus, []), (*_length(job), job))
        return self._widths


def _length(job: Job) -> tuple[float, tuple[int, int, int]]:
    return inf if job.needs.walltime is None else job.needs.walltime * SECOND, arrival(job)


def _insert(jobs: list[Job], job: Job) -> None:
    if not jobs or jobs[-1].ready_at < job.ready_at:
        jobs.append(job)
    else:
        insort(jobs, job, key=arrival)


def _remove(jobs: list[Job], job: Job) -> None:
    del jobs[0 if jobs[0] is job else bisect_left(jobs, arrival(job), key=arrival)]
