"""The fold of a job that another scheduler ran.

Records arrive in any order, so the state is a function of the set of standing events: they are
put in the order of their source times before anything is read from them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec import json
from msgspec.structs import replace

from jobledger.domain.errors import NotFound
from jobledger.domain.event import Fact
from jobledger.domain.imports import standing
from jobledger.domain.job import events
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.events import Cause, Outcome, Sighting
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.state import (
    CANCELLED,
    FAILED,
    HELD,
    RUNNING,
    SUBMITTED,
    SUCCEEDED,
    WAITING,
    Job,
    Needs,
    State,
)
from jobledger.domain.quantities import SECOND

#: Source times are whole seconds, so events often tie. This is the order in which they happen.
_ORDER: dict[type, int] = {
    events.Submitted: 0, events.Queued: 1, events.Held: 2, events.Started: 3,
    events.SeenRunning: 4, events.AttemptFailed: 5, events.Succeeded: 6, events.Failed: 7,
    events.Cancelled: 8,
}  # fmt: skip
_FINAL: dict[type, State] = {
    events.Succeeded: SUCCEEDED,
    events.Failed: FAILED,
    events.Cancelled: CANCELLED,
}
_ENDS = (*_FINAL, events.AttemptFailed)
_DESCRIBED = ("owner", "group", "name", "account", "project", "cpus", "memory", "gpus", "walltime")
#: How a job that was deleted while it ran is reported to have ended.
_KILLED = (Cause.SIGNAL, Cause.UNKNOWN, Cause.NODE)
#: A deletion may be logged this long after the end that it caused.
_LOGGING_DELAY = 60 * SECOND

Identity = tuple[int, int, int, bytes]
S = TypeVar("S", Sighting, Outcome)

_encode = json.Encoder().encode


def key(site: str, native_id: str) -> str:
    return f"{site}:{native_id}"


def identity(fact: Fact) -> Identity:
    """Equal for two records of one fact, and an order that no import can change."""
    event: Any = fact.data
    return fact.occurred_at, _ORDER[type(event)], event.sighting.turn, _encode(event)


def sighting(fact: Fact) -> Sighting:
    found: Sighting = fact.data.sighting  # type: ignore[attr-defined]
    return found


def require_standing(job: Job) -> Job:
    if job.source == "retracted":
        raise NotFound(
            f"job {job.id} was imported and then retracted: see `jobledger history {job.id}`"
        )
    return job


def may_be_requeue(fact: Fact) -> bool:
    """Slurm says the same of a node failure or a preemption whether or not it requeues the job."""
    event = fact.data
    if isinstance(event, events.Failed):
        return event.cause in (Cause.NODE, Cause.PREEMPTED)
    return isinstance(event, events.AttemptFailed)


def fold(number: int, stream: Sequence[Fact]) -> tuple[Job, list[Attempt]]:
    first = stream[0].data
    assert isinstance(first, events.Observed)
    return summarise(number, first, sorted(standing(stream), key=identity), len(stream))


def summarise(
    number: int, origin: events.Observed, facts: Sequence[Fact], version: int
) -> tuple[Job, list[Attempt]]:
    """The job and its attempts, from its standing events in the order of `identity`."""
    site, native_id = origin.site, origin.native_id
    if not facts:
        job = Job(
            number, WHOLE, version, SUBMITTED, 0, None, 0, 0, 0, Needs(0), None, site=site,
            key=key(site, native_id), native_id=native_id, source="retracted",
        )  # fmt: skip
        return job, []

    submissions, starts, later = [], [], []
    queue = None
    for fact in facts:
        event: Any = fact.data
        kind = type(event)
        queue = event.sighting.queue or queue
        if kind is events.Submitted:
            submissions.append(fact)
        elif kind is events.Started:
            starts.append(fact)
        else:
            later.append(fact)
    attempts = _attempts(site, starts, later) if starts else []
    last = attempts[-1] if attempts else None
    if last is not None:
        later = [fact for fact in later if fact.occurred_at >= (last.started_at or 0)]
    state, verdict = _state(later, last)

    cause = message = exit_code = ended_at = None
    if verdict is not None:
        cause, message, exit_code = _ending(verdict)
        if state is not WAITING and not sighting(verdict).is_undated:
            ended_at = verdict.occurred_at
    if state is CANCELLED:
        cause, message = None, _cancellation(later)
        if last is not None and last.state in ("failed", "running"):
            last.state, last.cause, last.message = "cancelled", None, message
    elif state is not RUNNING and last is not None and last.state == "running":
        last.state = "unknown"

    owner, group, name, account, project, cpus, memory, gpus, walltime = _description(submissions)
    submitted_at = submissions[0].occurred_at if submissions else None
    if (
        submitted_at is None
        and type(facts[0].data) is events.Queued
        and not sighting(facts[0]).polled
    ):
        submitted_at = facts[0].occurred_at
    job = Job(
        number, WHOLE, version, state, len(attempts), submitted_at, facts[-1].occurred_at,
        facts[0].occurred_at, 0, Needs(cpus or 0, memory, gpus or 0, walltime=walltime), owner,
        group, name, site, account, project, queue, None, key(site, native_id),
        started_at=last.started_at if last and state is not WAITING and state is not HELD else None,
        ended_at=ended_at, cause=cause, exit_code=exit_code, message=message,
        native_id=native_id, source="observed",
    )  # fmt: skip
    return job, attempts


def _description(submissions: list[Fact]) -> list[Any]:
    """Each field from the best source that gives it."""
    if len(submissions) == 1:
        seen = sighting(submissions[0])
        return [getattr(seen, name) for name in _DESCRIBED]
    best_first = sorted(map(sighting, reversed(submissions)), key=lambda seen: seen.polled)
    given = ([getattr(seen, name) for seen in best_first] for name in _DESCRIBED)
    return [next((value for value in values if value is not None), None) for values in given]


def _attempts(site: str, starts: list[Fact], later: list[Fact]) -> list[Attempt]:
    """One for each start time. Each takes the events that fall before the next."""
    by_time: dict[int, Sighting] = {}
    for fact in starts:
        seen, known = sighting(fact), by_time.get(fact.occurred_at)
        if known is None:
            by_time[fact.occurred_at] = seen
        elif seen.polled == known.polled:
            by_time[fact.occurred_at] = _filled(seen, known)
        elif known.polled:
            by_time[fact.occurred_at] = seen
    if len(by_time) > 1 and any(seen.polled for seen in by_time.values()):
        by_time = _without_echoes(by_time, later)
    times = list(by_time)
    attempts = [
        Attempt(
            number, site, None, None, "running" if number == len(times) else "unknown", at,
            cpus=seen.cpus, gpus=seen.gpus, nodes=seen.nodes, last_seen_at=at,
        )
        for number, (at, seen) in enumerate(by_time.items(), 1)
    ]  # fmt: skip
    ends: dict[int, Fact] = {}
    for fact in later:
        event: Any = fact.data
        kind, at = type(event), fact.occurred_at
        index = bisect_right(times, at) - 1
        # A requeue in the very second of the next start belongs to the attempt before it.
        if (
            kind is events.AttemptFailed
            and index > 0
            and times[index] == at
            and index - 1 not in ends
        ):
            index -= 1
        if index < 0 or kind is events.Queued or kind is events.Held:
            continue
        if kind is events.SeenRunning:
            attempts[index].last_seen_at, attempts[index].outcome = at, event.outcome
        elif not event.sighting.is_order and _ends_better(fact, ends.get(index)):
            ends[index] = _with_details(fact, ends.get(index))
    for index, fact in ends.items():
        attempt, event = attempts[index], fact.data
        attempt.state = _FINAL.get(type(event), FAILED).value
        attempt.cause, attempt.message, _ = _ending(fact)
        attempt.outcome = event.outcome
        if not event.sighting.is_undated:
            attempt.ended_at, attempt.last_seen_at = fact.occurred_at, None
    return attempts


def _without_echoes(starts: dict[int, Sighting], later: list[Fact]) -> dict[int, Sighting]:
    """A poll's idea of when an attempt began can differ from accounting's, as after a prologue.

    It is no other attempt if it is near an accounted start, or between one and that attempt's end.
    """
    accounted = [at for at, seen in starts.items() if not seen.polled]
    ends = [
        fact.occurred_at
        for fact in later
        if type(fact.data) in _ENDS and not (sighting(fact).polled or sighting(fact).is_order)
    ]

    def is_echo(at: int) -> bool:
        following = bisect_left(accounted, at - _LOGGING_DELAY)
        next_start = accounted[following] if following < len(accounted) else None
        if next_start is not None and next_start <= at + _LOGGING_DELAY:
            return True
        end = bisect_right(ends, accounted[following - 1]) if following else len(ends)
        return end < len(ends) and at < ends[end] and (next_start is None or ends[end] < next_start)

    return {at: seen for at, seen in starts.items() if not (seen.polled and is_echo(at))}


def _filled(best: S, other: S) -> S:
    lacking = (name for name in best.__struct_fields__ if getattr(best, name) is None)
    return replace(best, **{name: getattr(other, name) for name in lacking})


def _with_details(end: Fact, earlier: Fact | None) -> Fact:
    """Two records of one end need not hold the same fields, as two runs of `sacct` may not."""
    if (
        earlier is None
        or identity(earlier)[:2] != identity(end)[:2]
        or sighting(earlier).polled != sighting(end).polled
    ):
        return end
    best: Any = end.data
    other: Any = earlier.data
    if getattr(best, "cause", None) is Cause.UNKNOWN:
        best, other = other, best
    return replace(end, data=replace(best, outcome=_filled(best.outcome, other.outcome)))


def _ends_better(fact: Fact, earlier: Fact | None) -> bool:
    if earlier is None:
        return True
    if sighting(fact).polled != sighting(earlier).polled:
        return sighting(earlier).polled
    # What follows a requeue happens in the queue, and is no part of the attempt.
    return type(earlier.data) is not events.AttemptFailed or fact.occurred_at == earlier.occurred_at


def _state(since_start: list[Fact], last: Attempt | None) -> tuple[State, Fact | None]:
    """The state, and the event that says how the job or its last attempt ended."""
    state = WAITING if last is None else RUNNING
    requeue = end = order = None
    for fact in since_start:
        event: Any = fact.data
        kind = type(event)
        is_at_start = last is not None and fact.occurred_at == last.started_at
        if event.sighting.is_order:
            order = fact if kind is events.Cancelled or order is None else order
        elif kind in _FINAL:
            if end is None or sighting(end).polled or not event.sighting.polled:
                end = _with_details(fact, end)
        elif kind is events.SeenRunning:
            state = RUNNING
        elif kind is events.AttemptFailed:
            if not (is_at_start and last is not None and last.state == "running"):
                state, requeue = WAITING, _with_details(fact, requeue)
        elif not is_at_start:
            state = HELD if kind is events.Held else WAITING
    if end is not None and may_be_requeue(end):
        first_submitted = sighting(end).submitted_at or end.occurred_at
        if any((sighting(fact).submitted_at or 0) > first_submitted for fact in since_start):
            state, requeue, end = HELD if state is HELD else WAITING, end, None
    if end is None:
        return (
            (_FINAL[type(order.data)], order)
            if order
            else (state, requeue if state is WAITING else None)
        )
    if order is not None and type(order.data) is events.Cancelled:
        never_ran = last is None or requeue is not None
        was_killed = getattr(end.data, "cause", None) in _KILLED
        if order.occurred_at <= end.occurred_at + _LOGGING_DELAY and (never_ran or was_killed):
            return CANCELLED, end
    return _FINAL[type(end.data)], end


def _ending(fact: Fact) -> tuple[Cause | None, str | None, int | None]:
    event: Any = fact.data
    return getattr(event, "cause", None), getattr(event, "message", None), event.outcome.exit_code


def _cancellation(facts: list[Fact]) -> str | None:
    cancels = [fact.data for fact in facts if isinstance(fact.data, events.Cancelled)]
    for cancel in cancels:
        if cancel.sighting and cancel.sighting.by:
            return f"deleted by {cancel.sighting.by}"
    return cancels[-1].reason if cancels else None
