"""What each attempt of a job is charged for."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.events import Cause
from jobledger.domain.job.state import Job
from jobledger.domain.quantities import SECOND


class Charge(Struct, gc=False):
    attempt: Attempt
    began_at: int
    #: None while a worker runs it: it then counts until that worker's last heartbeat.
    until: int | None
    cpus: int | None
    gpus: int | None
    #: Seconds from the job's submission to its first start, on the attempt that made that start.
    waited: float | None


def began_at(job: Job) -> int:
    """When the job was submitted, or else first heard of. One that never ran is counted then."""
    return job.ready_at if job.submitted_at is None else job.submitted_at


def charges(job: Job, attempts: Sequence[Attempt], facts: Iterable[Fact]) -> list[Charge]:
    """A claim that was returned, or that has come to nothing yet, is not charged."""
    silent_since = _silences(facts) if attempts and job.source is None else {}
    found, waiting_since = [], job.submitted_at
    for attempt in attempts:
        if attempt.state in ("matched", "returned"):
            continue
        cpus = (job.needs.cpus or None) if attempt.cpus is None else attempt.cpus
        gpus: int | None = job.needs.gpus if attempt.gpus is None else attempt.gpus
        if cpus is None and attempt.gpus is None:
            # A source that names no resources at all has not said that there were no GPUs.
            gpus = gpus or None
        start, waited = attempt.started_at, None
        if start is None:
            start = attempt.ended_at or job.changed_at
            until: int | None = start
        else:
            until = _end(attempt, silent_since.get(attempt.number))
            until = None if until is None else max(start, until)
            if waiting_since is not None:
                waited, waiting_since = max(start - waiting_since, 0) / SECOND, None
        found.append(Charge(attempt, start, until, cpus, gpus, waited))
    return found


def _end(attempt: Attempt, silent_since: int | None) -> int | None:
    is_reported = attempt.state == "succeeded" or attempt.cause not in (None, Cause.LOST)
    if silent_since is not None and not is_reported:
        return silent_since
    return attempt.last_seen_at if attempt.ended_at is None else attempt.ended_at


def _silences(facts: Iterable[Fact]) -> dict[int | None, int]:
    """When each attempt that stalled, and never revived, was last heard."""
    found = {}
    for fact in facts:
        if type(fact.data) is events.Stalled:
            found[fact.attempt] = fact.data.last_heard_at
        elif type(fact.data) is events.Revived:
            found.pop(fact.attempt, None)
    return found
