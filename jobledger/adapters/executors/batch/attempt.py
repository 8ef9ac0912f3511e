"""What the batch executor knows of one attempt that it holds."""

from enum import Enum, auto

from msgspec import Struct, field

from jobledger.adapters.executors.batch.scheduler import Seen
from jobledger.adapters.executors.batch.spool import Marks
from jobledger.adapters.executors.contract import AttemptId
from jobledger.adapters.histories.report import Ending
from jobledger.domain.job.reports import Queueing, Report
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order


class Phase(Enum):
    #: Adopted, and the spool has yet to say how far the last worker came.
    UNKNOWN = auto()
    NEW = auto()
    STAGING = auto()
    #: Waits for its turn to be submitted.
    READY = auto()
    #: A submission was begun, and may or may not have made a job.
    IN_DOUBT = auto()
    SENT = auto()
    #: Its job is over, and its files are being kept.
    ENDED = auto()
    COLLECTING = auto()
    DONE = auto()


class Attempt(Struct, eq=False):
    order: Order
    site: Site
    token: str
    phase: Phase
    #: `time.monotonic_ns()` in microseconds, before which it cannot have begun. 0 if adopted.
    not_before: int = 0
    native_id: str | None = None
    marks: Marks = field(default_factory=Marks)
    #: The scheduler's last word of it.
    seen: Seen | None = None
    #: Since when it has been missing: from the scheduler, or its end from the spool.
    missing_since: float | None = None
    #: While it was missing, the scheduler still had the rest of its array.
    has_left_its_array: bool = False
    #: Why the executor ends it, and whether the scheduler has been told.
    stop: Ending | None = None
    is_stop_sent: bool = False
    #: What has been reported, the time being the ledger's.
    queueing: tuple[str | None, str | None] | None = None
    started_at: int | None = None

    @property
    def id(self) -> AttemptId:
        return self.order.job, self.order.attempt

    @property
    def is_unsent(self) -> bool:
        """Whether it is sure that no job was made for it."""
        return self.phase in (Phase.NEW, Phase.STAGING, Phase.READY) and not self.marks.sent

    def waits(self, reason: str | None) -> list[Report]:
        """The report of its id and that reason, unless it would repeat the last."""
        if (latest := (self.native_id, reason)) == self.queueing:
            return []
        self.queueing = latest
        return [Queueing(*self.id, *latest)]

    def has_been_missing(self, now: float, seconds: float) -> bool:
        """Never at the first time of asking."""
        if self.missing_since is None:
            self.missing_since = now
            return False
        return now - self.missing_since >= seconds
