"""Everything that can happen to a job. `docs/events.md` describes each event."""

from enum import StrEnum
from typing import Literal

from msgspec import Raw, Struct

from jobledger.domain.event import Event
from jobledger.domain.job.spec import NO_KWARGS, Dependency, Spec
from jobledger.domain.retention import Term

NO_RESULT = Raw(b"null")


class Cause(StrEnum):
    """Why an attempt or a job failed."""

    SANITY = "sanity"
    EXIT_CODE = "exit-code"
    SIGNAL = "signal"
    WALLTIME = "walltime"
    MEMORY = "memory"
    NODE = "node"
    PREEMPTED = "preempted"
    LOST = "lost"
    STAGING = "staging"
    SUBMISSION = "submission"
    DEPENDENCY = "dependency"
    UNKNOWN = "unknown"

    @property
    def is_infrastructure(self) -> bool:
        """Whether the failure is not the job's own."""
        return self in ("node", "preempted", "lost", "staging", "submission")


class Problem(Struct, frozen=True):
    """One thing that a sanity check found."""

    check: str
    message: str


class File(Struct, frozen=True, omit_defaults=True):
    """A stream's text, a declared output, a large result, or an LFN that was stored or read."""

    role: Literal["stdout", "stderr", "output", "result", "data", "input"]
    name: str
    #: None for a declared output that the job did not make.
    size: int | None = None
    #: The SHA-256 of its content. Without it, the ledger does not have the file: see `note`.
    digest: str | None = None
    note: str | None = None
    #: Of a file in a site's storage, which the ledger does not have: its checksum, and where it is.
    sha256: str | None = None
    url: str | None = None


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """What an executor saw of an attempt that ended."""

    exit_code: int | None = None
    signal: int | None = None
    cpu_seconds: float | None = None
    #: Bytes.
    peak_memory: int | None = None
    files: tuple[File, ...] = ()
    #: What a function returned.
    result: Raw = NO_RESULT


NO_OUTCOME = Outcome()


class Sighting(Struct, frozen=True, omit_defaults=True, gc=False):
    """What another scheduler's record says of a job. What it does not say is None.

    It holds nothing of when or where the record was read, so that two records of one fact are
    equal, and the fact is stored once.
    """

    #: With the site and the native id, this tells the job from others that reuse the id.
    submitted_at: int | None = None
    #: From a snapshot of the queue, which accounting outranks.
    polled: bool = False
    owner: str | None = None
    group: str | None = None
    name: str | None = None
    account: str | None = None
    project: str | None = None
    queue: str | None = None
    #: Totals for the job: requested on `job.submitted`, and allocated on `job.started`.
    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    walltime: float | None = None
    nodes: str | None = None
    #: The scheduler's own words for how it ended or stands.
    status: str | None = None
    #: Who deleted it.
    by: str | None = None
    #: An order to end the job, such as a deletion, and not the record of its end.
    is_order: bool = False
    #: The source gives no time for it, so the event has the last time that the source does give.
    is_undated: bool = False
    #: How many other queues the job had entered earlier in the same second.
    turn: int = 0


class Observed(Event, frozen=True):
    """The first event of a job that another scheduler runs."""

    TYPE = "job.observed"
    IS_TIMELESS = True
    site: str
    native_id: str


class Queued(Event, frozen=True):
    TYPE = "job.queued"
    sighting: Sighting


class SeenRunning(Event, frozen=True):
    TYPE = "job.seen-running"
    sighting: Sighting
    #: What it had used so far.
    outcome: Outcome = NO_OUTCOME


class Retracted(Event, frozen=True):
    """Voids the stream's earlier events that these source records caused."""

    TYPE = "job.retracted"
    IS_TIMELESS = True
    sources: tuple[str, ...]
    reason: str | None = None


class TrialOf(Struct, frozen=True, omit_defaults=True):
    """The trial that a job runs."""

    experiment: int
    number: int
    #: A JSON object.
    parameters: Raw = NO_KWARGS


class Submitted(Event, frozen=True):
    """An array element's has no fields: the spec is stored once, on its parent."""

    TYPE = "job.submitted"
    spec: Spec | None = None
    owner: str | None = None
    group: str | None = None
    context: str | None = None
    key: str | None = None
    #: The job's place among those submitted under `key`.
    key_index: int | None = None
    sighting: Sighting | None = None
    trial: TrialOf | None = None
    #: The pipeline's step that it is for, as `PIPELINE.NUMBER`.
    step: str | None = None
    #: No pilot may take it. It is recorded, so that older jobs keep the shapes that they had.
    needs_scheduler: bool = False


class SanityPassed(Event, frozen=True):
    TYPE = "job.sanity-passed"
    checks: tuple[str, ...]


class SandboxAssigned(Event, frozen=True):
    TYPE = "job.sandbox-assigned"
    sandboxes: tuple[str, ...]


class Held(Event, frozen=True):
    TYPE = "job.held"
    reason: str | None = None
    sighting: Sighting | None = None


class Released(Event, frozen=True):
    TYPE = "job.released"
    reason: str | None = None


class Blocked(Event, frozen=True):
    TYPE = "job.blocked"
    after: tuple[Dependency, ...]


class DependencyMet(Event, frozen=True):
    TYPE = "job.dependency-met"
    dependency: Dependency


class Matched(Event, frozen=True):
    TYPE = "job.matched"
    site: str
    worker: str


class Dispatched(Event, frozen=True):
    """Another scheduler has taken the attempt."""

    TYPE = "job.dispatched"
    site: str
    native_id: str


class Delayed(Event, frozen=True):
    """That scheduler gives a new reason why the attempt has not started."""

    TYPE = "job.delayed"
    reason: str


class Adopted(Event, frozen=True):
    """The attempt outlived its worker, and another follows it now."""

    TYPE = "job.adopted"
    worker: str


class Returned(Event, frozen=True):
    TYPE = "job.returned"
    reason: str


class Started(Event, frozen=True):
    TYPE = "job.started"
    sighting: Sighting | None = None


class Stalled(Event, frozen=True):
    TYPE = "job.stalled"
    last_heard_at: int


class Revived(Event, frozen=True):
    TYPE = "job.revived"


class Succeeded(Event, frozen=True):
    TYPE = "job.succeeded"
    outcome: Outcome = NO_OUTCOME
    sighting: Sighting | None = None


class AttemptFailed(Event, frozen=True):
    TYPE = "job.attempt-failed"
    cause: Cause
    message: str
    retry_at: int
    outcome: Outcome = NO_OUTCOME
    sighting: Sighting | None = None


class Failed(Event, frozen=True):
    TYPE = "job.failed"
    cause: Cause
    message: str
    outcome: Outcome = NO_OUTCOME
    problems: tuple[Problem, ...] = ()
    #: The dependency that can no longer be met.
    dependency: Dependency | None = None
    sighting: Sighting | None = None


class Cancelled(Event, frozen=True):
    TYPE = "job.cancelled"
    reason: str | None = None
    outcome: Outcome = NO_OUTCOME
    sighting: Sighting | None = None


class Rerun(Event, frozen=True):
    TYPE = "job.rerun"
    reason: str | None = None


class Excused(Event, frozen=True):
    """Attempts failed through a quarantined or banned place's fault, and cost no retry."""

    TYPE = "job.excused"
    #: Each place that the job has been excused for, as `SITE` or `SITE/NODE`; the last is new.
    places: tuple[str, ...]
    #: The cause of each such failure.
    causes: tuple[Cause, ...]


class ReportRefused(Event, frozen=True):
    TYPE = "job.report-refused"
    report: Literal["started", "ended", "returned"]
    reason: str
    #: What a refused end said, so that the attempt's output and usage are not lost.
    cause: Cause | None = None
    outcome: Outcome = NO_OUTCOME


class OutputRemoved(Event, frozen=True):
    """The ledger no longer has what its attempts so far printed or left."""

    TYPE = "job.output-removed"
    term: Term


class SandboxesRemoved(Event, frozen=True):
    """An array's is on its parent."""

    TYPE = "job.sandboxes-removed"
    term: Term


class ArrayFilled(Event, frozen=True):
    TYPE = "job.array-filled"


class ArrayStarted(Event, frozen=True):
    TYPE = "job.array-started"


class ArrayEnded(Event, frozen=True):
    TYPE = "job.array-ended"
    succeeded: int
    failed: int
    cancelled: int
