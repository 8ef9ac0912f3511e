"""The front of the queue, indexed so that a round need not look at all of it."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Sequence
from math import inf
from operator import attrgetter, itemgetter

from jobledger.domain.job.state import Job
from jobledger.domain.matching.backfill import Amounts
from jobledger.domain.quantities import SECOND

#: A job's place in the order of arrival.
arrival: Callable[[Job], tuple[int, int, int]] = attrgetter("ready_at", "number", "element")
#: By group and owner, in the order of arrival.
Groups = dict[str | None, dict[str | None, list[Job]]]
#: A job after its walltime and its arrival.
_Entry = tuple[float, tuple[int, int, int], Job]
#: By CPUs, then by memory and GPUs, in order.
_Widths = dict[int, dict[tuple[int, int], list[_Entry]]]
_span, _arrival, _job = itemgetter(0), itemgetter(1), itemgetter(2)


class Front:
    """One job of each shape. An index is made when first asked for, and kept up from then on."""

    __slots__ = ("_groups", "_homes", "_priorities", "_widths", "heads", "jobs")

    def __init__(self, jobs: Sequence[Job] = ()) -> None:
        #: In the order of arrival.
        self.jobs = list(jobs)
        #: By shape.
        self.heads = {job.shape: job for job in jobs} if jobs else {}
        self._groups: Groups | None = None
        #: By owner, the groups in which they have had a job.
        self._homes: dict[str | None, set[str | None]] = {}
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
            _add_to_widths(self._widths, job)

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
            if len(theirs := owners[job.owner]) > 1:
                _remove(theirs, job)
            elif len(owners) > 1:
                del owners[job.owner]
            else:
                del self._groups[job.group]
            if left := self._priorities.pop(needs.priority) - 1:
                self._priorities[needs.priority] = left
        if self._widths is not None:
            sizes, size = self._widths[needs.cpus], (needs.memory or 0, needs.gpus)
            if len(alike := sizes[size]) > 1:
                del alike[bisect_left(alike, (_length(job), arrival(job)))]
            elif len(sizes) > 1:
                del sizes[size]
            else:
                del self._widths[needs.cpus]

    def advance(self, head: Job, following: Job | None) -> None:
        """The head has been given, and this is the next of its shape."""
        if following is None:
            self.drop(head.shape)
        else:
            self.put(following)

    def groups(self) -> Groups:
        if self._groups is None:
            self._groups, self._priorities = {}, {}
            for job in self.jobs:
                self._add_to_groups(self._groups, job)
        return self._groups

    def groups_of(self, owners: Iterable[str | None]) -> list[str | None]:
        """For each owner, the groups in which they have a job."""
        groups, homes = self.groups(), self._homes
        return [g for o in owners if o in homes for g in homes[o] if o in groups.get(g, ())]

    def top_priority(self) -> int | None:
        """None if all have the same."""
        if self._groups is None:
            self.groups()
        return max(self._priorities) if len(self._priorities) > 1 else None

    def has_within(self, cpus: int) -> bool:
        """Whether any job needs no more CPUs."""
        if not self.jobs or self.jobs[0].needs.cpus <= cpus:
            return bool(self.jobs)
        return len(self.jobs) > 1 and min(self._by_width()) <= cpus

    def fitting(self, free: Amounts, lasting: Amounts, span: int) -> list[Job]:
        """Those that fit in what is `lasting`, or in what is `free` if they end within `span`."""
        if self._widths is None:
            return [
                job
                for job in self.jobs
                for needs in [job.needs]
                if needs.cpus <= free[0]
                for cpus, memory, gpus in [free if _length(job) <= span else lasting]
                if needs.cpus <= cpus and (needs.memory or 0) <= memory and needs.gpus <= gpus
            ]
        return [*map(_job, sorted(self._fitting(free, lasting, span), key=_arrival))]

    def oldest_fitting(self, free: Amounts, lasting: Amounts, span: int) -> Job | None:
        found = self._fitting(free, lasting, span)
        return min(found, key=_arrival)[2] if found else None

    def _fitting(self, free: Amounts, lasting: Amounts, span: int) -> list[_Entry]:
        found = []
        for cpus, sizes in self._by_width().items():
            for (memory, gpus), alike in sizes.items() if cpus <= free[0] else ():
                if cpus <= lasting[0] and memory <= lasting[1] and gpus <= lasting[2]:
                    found += alike
                elif alike[0][0] <= span and memory <= free[1] and gpus <= free[2]:
                    found += alike[: bisect_right(alike, span, key=_span)]
        return found

    def _add_to_groups(self, groups: Groups, job: Job) -> None:
        owners = groups.get(job.group) or groups.setdefault(job.group, {})
        if job.owner in owners:
            _insert(owners[job.owner], job)
        else:
            owners[job.owner] = [job]
            self._homes.setdefault(job.owner, set()).add(job.group)
        self._priorities[job.needs.priority] = self._priorities.get(job.needs.priority, 0) + 1

    def _by_width(self) -> _Widths:
        if self._widths is None:
            self._widths = {}
            for job in self.jobs:
                _add_to_widths(self._widths, job)
        return self._widths


def _add_to_widths(widths: _Widths, job: Job) -> None:
    needs = job.needs
    alike = widths.setdefault(needs.cpus, {}).setdefault((needs.memory or 0, needs.gpus), [])
    insort(alike, (_length(job), arrival(job), job))


def _length(job: Job) -> float:
    return inf if job.needs.walltime is None else job.needs.walltime * SECOND


def _insert(jobs: list[Job], job: Job) -> None:
    if not jobs or jobs[-1].ready_at < job.ready_at:
        jobs.append(job)
    else:
        insort(jobs, job, key=arrival)


def _remove(jobs: list[Job], job: Job) -> None:
    if jobs[-1] is job:
        jobs.pop()
    else:
        del jobs[0 if jobs[0] is job else bisect_left(jobs, arrival(job), key=arrival)]
