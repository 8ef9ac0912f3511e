"""What each command does to a job: `decide(job, command, now) -> events`.

A command that would change nothing gives no events. One that must not happen raises `Refused`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause, Problem
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.reports import End, Queueing, Report, Return, Start
from jobledger.domain.job.retry import can_excuse, retry_time
from jobledger.domain.job.state import (
    ACTIVE,
    CANCELLED,
    FAILED,
    FINAL,
    HELD,
    MATCHED,
    STALLED,
    SUCCEEDED,
    WAITING,
    Job,
    State,
)
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND, format_duration

_STARTED = events.Started()


def admit(
    passed: events.SanityPassed, problems: Sequence[Problem], sandboxes: tuple[str, ...], now: int
) -> list[Fact]:
    """What follows `job.submitted`, given the sanity chain's findings."""
    if problems:
        message = "; ".join(problem.message for problem in problems[:5])
        if len(problems) > 5:
            message += f"; and {len(problems) - 5} more"
        return [Fact(now, events.Failed(Cause.SANITY, message, problems=tuple(problems)))]
    if sandboxes:
        return [Fact(now, passed), Fact(now, events.SandboxAssigned(sandboxes))]
    return [Fact(now, passed)]


def eligible(action: str, wanted: JobFilter) -> JobFilter | None:
    """Narrow a filter to the jobs that a control command would change; None if there are none."""
    changeable: Collection[State] = {
        "cancel": set(State) - FINAL,
        "hold": {WAITING},
        "release": {HELD},
        "rerun": {FAILED, CANCELLED},
    }[action]
    states = tuple(state for state in wanted.state or State if state in changeable)
    return replace(wanted, state=states, observed=False) if states else None


def require_managed(job: Job) -> None:
    if job.source is not None:
        raise Refused(f"job {job.id} is only observed: the scheduler of site {job.site} runs it")


def hold(job: Job, reason: str | None, now: int) -> list[Fact]:
    if job.state is HELD:
        return []
    if job.state is not WAITING:
        raise Refused(f"job {job.id} {job.state.as_said}, and only a waiting job can be held")
    return held(reason, now)


def held(reason: str | None, now: int) -> list[Fact]:
    return [Fact(now, events.Held(reason))]


def release(job: Job, reason: str | None, now: int) -> list[Fact]:
    if job.state in FINAL:
        raise Refused(f"job {job.id} {job.state.as_said}, so it is not held")
    return [Fact(now, events.Released(reason))] if job.state is HELD else []


def cancel(job: Job, reason: str | None, now: int) -> list[Fact]:
    if job.state is CANCELLED:
        return []
    if job.state in FINAL:
        raise Refused(f"job {job.id} has already {job.state}")
    return [Fact(now, events.Cancelled(reason), job.attempt if job.state in ACTIVE else None)]


def rerun(job: Job, reason: str | None, now: int) -> list[Fact]:
    if job.state is not FAILED and job.state is not CANCELLED:
        raise Refused(
            f"job {job.id} {job.state.as_said}, and only a failed or cancelled job can be run again"
        )
    if job.cause is Cause.SANITY:
        raise Refused(f"job {job.id} failed its sanity checks: mend it, and submit it again")
    return [Fact(now, events.Rerun(reason))]


def match(job: Job, matched: events.Matched, now: int) -> list[Fact]:
    if job.state is not WAITING or job.unmet or job.array_size or job.ready_at > now:
        raise Refused(f"job {job.id} is not ready to run")
    return [Fact(now, matched, job.attempt + 1)]


def report(
    job: Job,
    said: Report,
    policy: Policy,
    now: int,
    culprit: str | None = None,
    matched_at: int | None = None,
) -> list[Fact]:
    """Take a worker's word about the job's current attempt, and refuse it about any other.

    `culprit` is the quarantined or banned place whose fault a failure is. `matched_at` is the
    time of the attempt's match, which is needed only if the report `is_backdated`.
    """
    attempt = said.attempt
    if isinstance(said, Queueing):
        return _queue(job, said, now)
    if attempt != job.attempt or job.state not in ACTIVE:
        reason = f"job is {job.state}" if attempt == job.attempt else f"now attempt {job.attempt}"
        return _refuse(job, said, reason, now)
    if isinstance(said, Return):
        if job.started_at is not None:
            return _refuse(job, said, "the attempt has started", now)
        return [Fact(now, events.Returned(said.reason), attempt)]

    # A reported time is held between the attempt's start, or else its match, and the present.
    at = next(each for each in (job.started_at, matched_at, job.changed_at) if each is not None)
    facts = []
    started_at = said.at if isinstance(said, Start) else said.started_at
    if started_at is not None and job.started_at is None:
        at = max(at, min(started_at, now))
        facts.append(Fact(at, _STARTED, attempt))
    if isinstance(said, End):
        at = max(at, min(said.at, now))
        if said.is_cancelled:
            facts.append(Fact(at, events.Cancelled(said.message, said.outcome), attempt))
        elif said.cause is None:
            facts.append(Fact(at, events.Succeeded(said.outcome), attempt))
        else:
            facts += _fail(job, said, said.cause, policy, at, culprit)
    return facts


def is_backdated(job: Job, said: Report) -> bool:
    """Whether it dates an attempt that is not known to have started before the job's last event."""
    if job.started_at is not None or not isinstance(said, Start | End):
        return False
    began = said.started_at if isinstance(said, End) else None
    return (said.at if began is None else began) < job.changed_at


def _queue(job: Job, said: Queueing, now: int) -> list[Fact]:
    if said.attempt != job.attempt:
        return []
    # It is timed with the match, so that a start which is reported with it keeps its true time.
    facts, at = [], job.changed_at
    if said.native_id and job.native_id is None and job.state is not WAITING:
        facts.append(Fact(at, events.Dispatched(str(job.site), said.native_id), said.attempt))
    if said.reason and said.reason != job.message and job.state is MATCHED:
        facts.append(Fact(now, events.Delayed(said.reason), said.attempt))
    return facts


def adopt(job: Job, worker: str, now: int) -> list[Fact]:
    return [Fact(now, events.Adopted(worker), job.attempt), *revive(job, now)]


def stall(job: Job, last_heard_at: int, now: int) -> list[Fact]:
    if job.state not in ACTIVE or job.state is STALLED:
        return []
    return [Fact(now, events.Stalled(last_heard_at), job.attempt)]


def revive(job: Job, now: int) -> list[Fact]:
    return [Fact(now, events.Revived(), job.attempt)] if job.state is STALLED else []


def give_up(job: Job, policy: Policy, now: int) -> list[Fact]:
    """Count a stalled attempt as lost, once its worker has had time to come back."""
    if job.state is not STALLED or now - job.changed_at < policy.lost_after * SECOND:
        return []
    silence = format_duration(policy.stall_after + policy.lost_after)
    return lose(job, f"{job.worker} was silent for over {silence}", policy, now)


def lose(job: Job, message: str, policy: Policy, now: int) -> list[Fact]:
    return report(
        job, End(job.id, job.attempt, now, cause=Cause.LOST, message=message), policy, now
    )


def start_array(parent: Job, now: int) -> list[Fact]:
    return [Fact(now, events.ArrayStarted())] if parent.state in (WAITING, HELD) else []


def end_array(parent: Job, counts: Mapping[State, int], now: int) -> list[Fact]:
    """End an array whose elements, counted by state, have all ended."""
    ended = [counts.get(state, 0) for state in (SUCCEEDED, FAILED, CANCELLED)]
    if parent.state in FINAL or sum(ended) != parent.array_size:
        return []
    return [Fact(now, events.ArrayEnded(*ended))]


def excuse(job: Job, failures: Mapping[int, Cause], culprit: str, now: int) -> list[Fact]:
    """Give back the retries that these attempts cost, by their numbers."""
    if job.state in FINAL:
        return []
    excused = events.Excused((*(job.excused or ()), culprit), tuple(failures.values()))
    return [Fact(now, excused, max(failures))]


def _fail(
    job: Job, said: End, cause: Cause, policy: Policy, at: int, culprit: str | None
) -> list[Fact]:
    message, attempt = said.message or f"failed with cause {cause}", said.attempt
    started = job.started_at is not None or said.started_at is not None
    if culprit is not None and can_excuse(job, started):
        failure = Fact(at, events.AttemptFailed(cause, message, at, said.outcome), attempt)
        return [failure, *excuse(job, {attempt: cause}, culprit, at)]
    retry_at = retry_time(job, cause, started, policy, at)
    if retry_at is None:
        return [Fact(at, events.Failed(cause, message, said.outcome), attempt)]
    return [Fact(at, events.AttemptFailed(cause, message, retry_at, said.outcome), attempt)]


def _refuse(job: Job, said: Report, reason: str, now: int) -> list[Fact]:
    kind: Literal["started", "ended", "returned"]
    kind = (
        "ended" if isinstance(said, End) else "started" if isinstance(said, Start) else "returned"
    )
    if f"{said.attempt}:{kind}" in (job.refused or ()):
        return []
    if isinstance(said, End):
        return [
            Fact(now, events.ReportRefused(kind, reason, said.cause, said.outcome), said.attempt)
        ]
    return [Fact(now, events.ReportRefused(kind, reason), said.attempt)]
