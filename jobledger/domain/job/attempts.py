"""A job's attempts, as its events tell them."""

from collections.abc import Iterable

from msgspec import Struct

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import NO_OUTCOME, Cause, Outcome


class Attempt(Struct):
    number: int
    site: str
    #: An observed job has neither of these two.
    worker: str | None
    matched_at: int | None
    #: `matched`, `running`, `succeeded`, `failed`, `cancelled`, `returned`, or `unknown` for an
    #: observed attempt that another followed with no record of its end.
    state: str = "matched"
    started_at: int | None = None
    ended_at: int | None = None
    cause: Cause | None = None
    message: str | None = None
    outcome: Outcome = NO_OUTCOME
    #: What an observed job's scheduler allocated, if it says.
    cpus: int | None = None
    gpus: int | None = None
    nodes: str | None = None
    #: For an observed attempt with no known end: when it was last known to be running.
    last_seen_at: int | None = None
    #: Its id at the scheduler that it was sent to.
    native_id: str | None = None


def attempts(facts: Iterable[Fact]) -> list[Attempt]:
    """Of a job that the ledger runs."""
    found: dict[int | None, Attempt] = {}
    for fact in facts:
        event, at = fact.data, fact.occurred_at
        if isinstance(event, events.Matched) and fact.attempt:
            found[fact.attempt] = Attempt(fact.attempt, event.site, event.worker, at)
        elif attempt := found.get(fact.attempt):
            match event:
                case events.Dispatched():
                    attempt.native_id = event.native_id
                case events.Adopted():
                    attempt.worker = event.worker
                case events.Started():
                    attempt.state, attempt.started_at = "running", at
                case events.Succeeded():
                    attempt.state, attempt.ended_at = "succeeded", at
                    attempt.outcome = event.outcome
                case events.Failed() | events.AttemptFailed():
                    attempt.state, attempt.ended_at = "failed", at
                    attempt.cause, attempt.message = event.cause, event.message
                    attempt.outcome = event.outcome
                case events.Cancelled() | events.Returned():
                    attempt.state = event.TYPE.removeprefix("job.")
                    attempt.ended_at, attempt.message = at, event.reason
                    attempt.outcome = getattr(event, "outcome", NO_OUTCOME)
                case events.ReportRefused() if attempt.outcome == NO_OUTCOME:
                    # A cancelled or lost attempt's output arrives after its end.
                    attempt.outcome = event.outcome
    return list(found.values())
