"""The `attempts` projection: what each attempt was given, and what it used."""

from collections.abc import Sequence

from msgspec import Struct

from jobledger.domain.event import Recorded
from jobledger.domain.job import usage
from jobledger.domain.job.state import Job
from jobledger.projections import jobs
from jobledger.projections.past.timeline import exists


class Row(Struct, omit_defaults=True, gc=False):
    """An attempt. A job that has had none has one row, as attempt 0, so that it is counted."""

    number: int
    element: int
    #: As in the timeline.
    last_position: int
    last_at: int
    #: These describe the job.
    state: str
    submitted_at: int | None
    owner: str | None
    group: str | None
    account: str | None
    project: str | None
    queue: str | None
    name: str | None
    labels: dict[str, str] | None
    source: str | None
    #: The job has no other row.
    is_alone: bool
    attempt: int
    has_started: bool
    #: The attempt's own state.
    result: str
    cause: str | None
    site: str | None
    began_at: int
    counted_until: int | None
    ended_at: int | None = None
    worker: str | None = None
    waited: float | None = None
    cpus: int | None = None
    gpus: int | None = None
    walltime: float | None = None
    memory: int | None = None
    cpu_seconds: float | None = None
    peak_memory: int | None = None
    exit_code: int | None = None


def fold(stream: Sequence[Recorded], job: Job, last_at: int) -> list[Row]:
    if not exists(job):
        return []
    attempts = jobs.attempts_of(stream) if job.attempt else []
    charges = usage.charges(job, attempts, (event.fact for event in stream))
    whole = (
        job.number, job.element, stream[-1].position, last_at, job.state, job.submitted_at,
        job.owner, job.group, job.account, job.project, job.queue, job.name, job.labels,
        job.source, len(charges) < 2,
    )  # fmt: skip
    if not charges:
        at = usage.began_at(job)
        return [Row(*whole, 0, False, job.state, job.cause, job.site, at, at)]
    return [
        Row(
            *whole, attempt.number, attempt.started_at is not None, attempt.state, attempt.cause,
            attempt.site, charge.began_at, charge.until, attempt.ended_at, attempt.worker,
            charge.waited, charge.cpus, charge.gpus, job.needs.walltime, job.needs.memory,
            attempt.outcome.cpu_seconds, attempt.outcome.peak_memory, attempt.outcome.exit_code,
        )
        for charge in charges
        for attempt in [charge.attempt]
    ]  # fmt: skip
