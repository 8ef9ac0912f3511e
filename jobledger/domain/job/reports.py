"""What a worker tells the ledger about an attempt. Times are the ledger's, in microseconds."""

from msgspec import Struct

from jobledger.domain.job.events import NO_OUTCOME, Cause, Outcome


class Start(Struct, frozen=True, tag="started", gc=False):
    job: str
    attempt: int
    at: int


class End(Struct, frozen=True, tag="ended", omit_defaults=True, gc=False):
    job: str
    attempt: int
    at: int
    #: None if the job never started. A short job needs no `Start` beside its `End`.
    started_at: int | None = None
    outcome: Outcome = NO_OUTCOME
    #: None for success.
    cause: Cause | None = None
    message: str | None = None
    #: Somebody cancelled it behind the ledger's back, so it is not retried. `message` says who.
    is_cancelled: bool = False


class Return(Struct, frozen=True, tag="returned", gc=False):
    """The worker gives back an attempt that it has not started, and never will."""

    job: str
    attempt: int
    reason: str


class Queueing(Struct, frozen=True, tag="queued", omit_defaults=True, gc=False):
    """The attempt waits for another scheduler. A repeat changes nothing."""

    job: str
    attempt: int
    #: None while it has no id there to be found by, as when a quota keeps it out.
    native_id: str | None
    #: Why it has not started, in that scheduler's words.
    reason: str | None = None


Report = Start | End | Return | Queueing
