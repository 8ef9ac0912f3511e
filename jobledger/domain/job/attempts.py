"""A job's attempts, as its events tell them."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain import retention
from jobledger.domain.errors import Removed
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
    #: When and on whose word the retention policy removed its output.
    removed: str | None = None

    def require_output(self, job: str) -> None:
        if self.removed:
            raise Removed(f"the output of job {job} was {self.removed}")


def attempts(facts: Iterable[Fact]) -> list[Attempt]:
    """Of a job that the ledger runs."""
    found: dict[int | None, Attempt] = {}
    for fact in facts:
        event, at = fact.data, fact.occurred_at
        if isinstance(event, events.Matched) and fact.attempt:
            found[fact.attempt] = Attempt(fact.attempt, event.site, event.worker, at)
        elif isinstance(event, events.OutputRemoved):
            remove_output(found.values(), fact)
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
                    attempt.outcome, attempt.removed = event.outcome, None
    return list(found.values())


def remove_output(of: Iterable[Attempt], removal: Fact) -> None:
    """Their files lose their digests, and have a note in their place."""
    said = retention.wording(removal)
    for attempt in of:
        if attempt.removed is None:
            files = tuple(
                replace(file, digest=None, note=said) if file.digest else file
                for file in attempt.outcome.files
            )
            attempt.outcome, attempt.removed = replace(attempt.outcome, files=files), said
