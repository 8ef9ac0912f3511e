"""When a dependency is met, and when it no longer can be."""

from collections.abc import Iterable

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.spec import Dependency
from jobledger.domain.job.state import FINAL, SUCCEEDED, Job


def is_met(dependency: Dependency, other: Job) -> bool | None:
    """True if met, False if it never can be, and None while `other` could go either way."""
    if dependency.kind == "after" and other.started_at is not None:
        return True
    if other.state not in FINAL:
        return None
    match dependency.kind:
        case "afterany":
            return True
        case "afterok":
            return other.state is SUCCEEDED
        case "afternotok":
            return other.state is not SUCCEEDED
        case "after":
            return False


def block(others: Iterable[tuple[Dependency, Job | None]], now: int) -> list[Fact]:
    """What its dependencies do to a job that is entering the queue."""
    pending = []
    for dependency, other in others:
        if other is None:
            message = f"{dependency} can never be met: there was no job {dependency.job}"
            return [Fact(now, events.Failed(events.Cause.DEPENDENCY, message))]
        met = is_met(dependency, other)
        if met is False:
            return [_unmeetable(dependency, other, now)]
        if met is None:
            pending.append(dependency)
    return [Fact(now, events.Blocked(tuple(pending)))] if pending else []


def settle(job: Job, dependency: Dependency, other: Job, now: int) -> list[Fact]:
    """What a change in `other` does to a job that waits for it."""
    met = is_met(dependency, other)
    if met is None or not job.unmet:
        return []
    if met:
        return [Fact(now, events.DependencyMet(dependency))]
    return [_unmeetable(dependency, other, now)]


def _unmeetable(dependency: Dependency, other: Job, now: int) -> Fact:
    fate = "was cancelled" if other.state == "cancelled" else str(other.state)
    if dependency.kind == "after":
        fate += " before it started"
    message = f"{dependency} can no longer be met: job {other.id} {fate}"
    return Fact(now, events.Failed(events.Cause.DEPENDENCY, message, dependency=dependency))
