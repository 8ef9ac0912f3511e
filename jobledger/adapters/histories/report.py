"""What one record says of a job, whichever scheduler wrote it, and the events that say it."""

from typing import Literal, NamedTuple

from msgspec import Struct

from jobledger.adapters.histories.figures import moment
from jobledger.domain.errors import BadInput
from jobledger.domain.event import Event, Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause, Outcome, Sighting


class Request(NamedTuple):
    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    walltime: float | None = None


class Allocation(NamedTuple):
    cpus: int | None = None
    gpus: int | None = None
    nodes: str | None = None


class Ending(NamedTuple):
    kind: Literal["succeeded", "failed", "cancelled", "requeued"]
    message: str = ""
    cause: Cause = Cause.UNKNOWN
    exit_code: int | None = None
    signal: int | None = None


Standing = Literal["queued", "held", "running"]
_NO_REQUEST, _NO_ALLOCATION = Request(), Allocation()
#: The owner is the only text of a report that is indexed, and an index row has 2,704 bytes.
_LONGEST_OWNER = 256


class Report(Struct, gc=False):
    """Times are seconds since the epoch. What the record does not say is None."""

    submitted: float | None = None
    polled: bool = False
    owner: str | None = None
    group: str | None = None
    name: str | None = None
    account: str | None = None
    project: str | None = None
    queue: str | None = None
    request: Request = _NO_REQUEST
    started: float | None = None
    allocation: Allocation = _NO_ALLOCATION
    #: How the job stands, or how it ended.
    state: Standing | Ending | None = None
    status: str | None = None
    #: The last time at which the record proves that it stood so, or had not yet ended.
    seen: float | None = None
    ended: float | None = None
    by: str | None = None
    cpu_seconds: float | None = None
    peak_memory: int | None = None


def exited(code: int | None, signal: int | None = None) -> Ending:
    """The end of a job that its scheduler did not stop for a reason of its own."""
    if signal:
        return Ending("failed", f"killed by signal {signal}", Cause.SIGNAL, signal=signal)
    if code:
        return Ending("failed", f"exited with status {code}", Cause.EXIT_CODE, code)
    return Ending("succeeded", exit_code=code)


def tell(report: Report) -> list[Fact]:
    """An event for each moment that the record tells of."""
    if report.owner and len(report.owner) > _LONGEST_OWNER:
        raise BadInput(f"its owner's name is over {_LONGEST_OWNER} characters long")
    facts = []
    key = None
    if report.submitted is not None:
        key = moment(report.submitted)
        cpus, memory, gpus, walltime = report.request
        described = Sighting(
            key, report.polled, report.owner, report.group, report.name, report.account,
            report.project, None, cpus, memory, gpus, walltime,
        )  # fmt: skip
        facts.append(Fact(key, events.Submitted(sighting=described)))
    if report.started is not None:
        cpus, gpus, nodes = report.allocation
        placed = Sighting(key, report.polled, queue=report.queue, cpus=cpus, gpus=gpus, nodes=nodes)
        facts.append(Fact(moment(report.started), events.Started(placed)))
    state = report.state
    if state is None:
        return facts

    last = report.ended if report.ended is not None else report.seen
    if last is None and not facts:
        raise BadInput("it gives no time at all")
    # Clocks get set back, and an end before its start would not count as that attempt's.
    at = max(moment(last or 0), facts[-1].occurred_at if facts else 0)
    if isinstance(state, str):
        facts.append(Fact(at, _standing(report, key, state)))
        return facts
    if report.ended is None and report.started is not None and at > facts[-1].occurred_at:
        facts.append(Fact(at, _standing(report, key, "running")))
    facts.append(Fact(at, _end(report, key, state, at)))
    return facts


def _standing(report: Report, key: int | None, state: Standing) -> Event:
    seen = Sighting(key, report.polled, queue=report.queue, status=report.status)
    if state == "running":
        return events.SeenRunning(seen, Outcome(None, None, report.cpu_seconds, report.peak_memory))
    return events.Queued(seen) if state == "queued" else events.Held(sighting=seen)


def _end(report: Report, key: int | None, ending: Ending, at: int) -> Event:
    kind, message, cause, exit_code, signal = ending
    outcome = Outcome(exit_code, signal, report.cpu_seconds, report.peak_memory)
    seen = Sighting(
        key, report.polled, queue=report.queue, status=report.status, by=report.by,
        is_undated=report.ended is None,
    )  # fmt: skip
    if kind == "succeeded":
        return events.Succeeded(outcome, seen)
    if kind == "cancelled":
        return events.Cancelled(message or None, outcome, seen)
    if kind == "requeued":
        return events.AttemptFailed(cause, message, at, outcome, seen)
    return events.Failed(cause, message, outcome, sighting=seen)
