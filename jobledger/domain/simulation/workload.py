"""The recorded attempts, as runs that can be played again."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.event import Fact
from jobledger.domain.imports import standing
from jobledger.domain.job import events
from jobledger.domain.job.ids import job_id
from jobledger.domain.job.state import Needs

#: What the record lacks or does oddly. With the first two, there is nothing to play.
Caveat = Literal["never-ran", "no-run-time", "no-end", "no-cpus", "no-arrival", "overran"]


class Kind(Struct, frozen=True, gc=False):
    """All that matching can tell runs apart by."""

    owner: str | None
    group: str | None
    project: str | None
    needs: Needs
    is_imported: bool = False
    #: The number of its array, if that has a throttle.
    array: int | None = None


class Run(Struct, gc=False):
    """An attempt that started."""

    number: int
    element: int
    attempt: int
    #: Its place in the workload's kinds.
    kind: int
    #: When nothing but the scheduler kept it from starting.
    arrived_at: int
    started_at: int
    ended_at: int
    site: str

    @property
    def id(self) -> str:
        return job_id(self.number, self.element)


class Workload(Struct):
    kinds: list[Kind]
    #: In the order of job and attempt.
    runs: list[Run]
    #: The ids of the jobs that each holds for.
    caveats: dict[Caveat, list[str]] = {}


class Record(Struct, array_like=True, gc=False):
    """An attempt as the ledger has it. A job that has had none has one, which never started."""

    number: int
    element: int
    attempt: int
    has_started: bool
    submitted_at: int | None
    #: As the job now stands, so perhaps that of a later attempt. None if it is imported.
    ready_at: int | None
    started_at: int
    #: Its end, or the last time that it was known to run.
    until: int
    has_ended: bool
    site: str | None
    owner: str | None
    group: str | None
    project: str | None
    needs: Needs
    #: What it was allocated.
    cpus: int | None
    gpus: int | None


def freed_at(stream: Iterable[Fact]) -> list[int]:
    """The times before which a hold, a dependency, a start time or a pause kept a job back."""
    times, is_held = [], False
    for fact in sorted(standing(stream), key=lambda each: each.occurred_at):
        match fact.data:
            case events.Submitted(spec=spec) if spec and spec.start_after:
                times.append(spec.start_after)
            case events.AttemptFailed(retry_at=retry_at):
                times.append(retry_at)
            case events.Released() | events.DependencyMet() | events.Rerun():
                times.append(fact.occurred_at)
            case events.Held() | events.Queued() if is_held or type(fact.data) is events.Held:
                # Another scheduler's release shows only as the job being queued again.
                times.append(fact.occurred_at)
                is_held = type(fact.data) is events.Held
    return times


def gather(records: Iterable[Record], freed: dict[tuple[int, int], list[int]]) -> Workload:
    """`records` are in the order of job and attempt. `freed` is by number and element."""
    kinds: dict[tuple[object, ...], int] = {}
    workload = Workload([], [])
    runs = workload.runs
    unstarted: dict[tuple[int, int], None] = {}
    last_started = None

    def note(caveat: Caveat, number: int, element: int) -> None:
        ids, id = workload.caveats.setdefault(caveat, []), job_id(number, element)
        if not ids or ids[-1] != id:
            ids.append(id)

    for record in records:
        job, start, needs = (record.number, record.element), record.started_at, record.needs
        if not record.has_started:
            if job != last_started:
                unstarted[job] = None
            continue
        last_started = job
        unstarted.pop(job, None)
        if not record.has_ended:
            note("no-end" if record.until > start else "no-run-time", *job)
            if record.until <= start:
                continue
        if not record.cpus:
            note("no-cpus", *job)
        if needs.walltime and record.until - start > (needs.walltime + 1) * 1e6:
            note("overran", *job)

        times: Sequence[int | None] = record.submitted_at, record.ready_at, *freed.get(job, ())
        if runs and (runs[-1].number, runs[-1].element) == job:
            times = *times, min(runs[-1].ended_at, start)
        arrived_at = max([at for at in times if at is not None and at <= start], default=None)
        if arrived_at is None:
            note("no-arrival", *job)
            arrived_at = start

        key = (
            record.owner, record.group, record.project, needs, record.cpus, record.gpus,
            record.ready_at is None and record.site, needs.throttle and record.number,
        )  # fmt: skip
        kind = kinds.setdefault(key, len(kinds))
        if kind == len(workload.kinds):
            workload.kinds.append(_kind(record))
        site = record.site or ""
        runs.append(Run(*job, record.attempt, kind, arrived_at, start, record.until, site))
    for job in unstarted:
        note("never-ran", *job)
    return workload


def _kind(record: Record) -> Kind:
    is_imported = record.ready_at is None
    needs = replace(
        record.needs,
        cpus=record.cpus or 1,
        gpus=record.gpus or 0,
        sites=(record.site or "",) if is_imported else record.needs.sites,
    )
    array = record.number if needs.throttle else None
    return Kind(record.owner, record.group, record.project, needs, is_imported, array)
