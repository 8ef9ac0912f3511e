"""What a worker asks of an executor. Executors translate, and never decide."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from jobledger.domain.capacity import Resources
from jobledger.domain.job.reports import Report
from jobledger.domain.matching import Room
from jobledger.domain.site.state import Site
from jobledger.domain.trial.metrics import Measurements
from jobledger.engine.messages import Order, Piece
from jobledger.engine.port import Port

#: A job's id, and an attempt's number.
AttemptId = tuple[str, int]


class Workplace(NamedTuple):
    """What an executor is made from. Packages register under `jobledger.executors`."""

    #: Unique to this worker, among all ledgers.
    token: str
    #: An empty private directory, removed when the worker ends.
    directory: str
    capacity: Resources
    #: The user that the worker runs as.
    user: str
    #: Gives a secret's value, or raises `Refused`.
    secret: Callable[[str], str]
    #: Turns `time.monotonic_ns()` into the ledger's time.
    ledger_time: Callable[[int], int]
    #: Opens a port for one thread's use, to move files.
    open_port: Callable[[], Port]
    #: The ledger's UUID.
    ledger: str
    #: The worker's site, as it stood when the worker joined.
    site: Site


@dataclass
class Observations:
    """The fields of a `Sync` that an executor fills."""

    reports: list[Report] = field(default_factory=list)
    contents: list[bytes] = field(default_factory=list)
    output: list[Piece] = field(default_factory=list)
    streamed: list[AttemptId] = field(default_factory=list)
    #: Of trials. An attempt's last ones come no later than its `End`.
    measurements: list[Measurements] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.reports or self.output or self.measurements)


class Executor(Protocol):
    """Every attempt that is started gets one `End` or `Return`, unless it is cancelled unbegun."""

    def room(self) -> Room: ...

    def start(self, orders: Sequence[Order], site: Site) -> None:
        """`site` is the worker's, as it stands now."""

    def poll(self) -> Observations:
        """What has happened since the last call. Never blocks."""

    def descriptors(self) -> list[int]:
        """File descriptors that become readable when there is something to poll."""

    def backlog(self) -> float:
        """For how many seconds it would stay busy with no new orders."""

    def held(self) -> set[AttemptId]:
        """The attempts whose `End` or `Return` has not been polled yet."""

    def cancel(self, attempts: Collection[AttemptId]) -> None:
        """Stop these attempts, and no others. One that it does not hold is ignored."""

    def withdraw(self, reason: str) -> None:
        """Return every attempt that has not begun."""

    def preempt(self, reason: str) -> None:
        """Stop everything that runs; each ends with the cause `preempted`."""

    def close(self) -> None:
        """Leave no process behind."""


@runtime_checkable
class Adopting(Protocol):
    """An executor whose attempts run under another scheduler, and so outlive their worker.

    It reports `Queueing` as soon as it knows an attempt's id there. It sees to it that each
    attempt becomes one remote job at most, so a job that must never run twice needs no `Start`
    beforehand: when in doubt, its `End` has a `started_at`.
    """

    def adopt(self, orders: Sequence[Order], site: Site) -> None:
        """Follow attempts that another worker was given. It may have died at any step."""

    def hand_over(self) -> None:
        """Carry out the cancels so far, and forget the rest, so that `close` leaves them be."""
