"""The requests and answers of the ledger's port. Every one can be written as JSON."""

from typing import Literal

from msgspec import Struct

from jobledger.domain.event import Recorded
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.events import Cause, TrialOf
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.reports import Report
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Job, Needs, State
from jobledger.domain.ledger import Context
from jobledger.domain.matching import Room
from jobledger.domain.site.description import UNDESCRIBED, Description
from jobledger.domain.site.state import Site, SiteState
from jobledger.domain.trial.metrics import Measurements
from jobledger.domain.worker import WorkerJoined

#: The most jobs that one transaction changes, so that no client keeps the others waiting.
CHUNK = 5000
#: A worker sends a server no more JSON than this at once, unless one report alone is larger.
SYNC_BYTES = 2 << 20
#: How often a worker renews its lease, in seconds.
HEARTBEAT = 1.0

Action = Literal["cancel", "hold", "release", "rerun"]
Stream = Literal["stdout", "stderr"]


class LocalFiles(Struct, frozen=True):
    """What became of the local files that a spec's input sandbox names."""

    sandbox: str | None = None
    problems: tuple[str, ...] = ()


class Submission(Struct):
    """Up to `CHUNK` jobs, which are stored all or not at all."""

    specs: list[Spec]
    context: Context
    #: By place in `specs`.
    files: dict[int, LocalFiles] = {}
    #: The submitter's variables, if any spec inherits some.
    environment: dict[str, str] = {}
    key: str | None = None
    #: How many jobs were submitted under `key` before these.
    key_index: int = 0
    dry_run: bool = False


class Control(Struct, frozen=True):
    action: Action
    user: str
    ids: tuple[str, ...] = ()
    #: Used when there are no ids.
    filter: JobFilter | None = None
    reason: str | None = None
    #: For `rerun`: what takes the place of a private environment that went when its job ended.
    environment: dict[str, str] = {}


class Change(Struct, frozen=True, gc=False):
    """What a control command did to one job."""

    id: str
    state: State | None
    changed: bool
    #: Why the command was refused for this job.
    error: str | None = None


class SiteChange(Struct, frozen=True, omit_defaults=True):
    """What is None or empty stays as it is."""

    name: str
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    storage: str | None = None
    #: The fields of its description that take their values from `description`.
    fields: tuple[str, ...] = ()
    description: Description = UNDESCRIBED
    state: SiteState | None = None
    reason: str | None = None


class LimitChange(Struct, frozen=True, omit_defaults=True):
    """Limits in PBS's syntax."""

    set: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()
    site: str | None = None
    reason: str | None = None


class Piece(Struct, frozen=True):
    """More of a running attempt's output, from byte `start`."""

    job: str
    attempt: int
    stream: Stream
    start: int
    data: bytes


class Sync(Struct):
    """A worker's heartbeat, reports and claim, in one transaction."""

    worker: str
    #: Sent again with the same reports if the answer is lost, so that they count once.
    batch: int
    reports: list[Report] = []
    #: The contents of the small files that the reports name.
    contents: list[bytes] = []
    output: list[Piece] = []
    #: Attempts whose live output these reports replace.
    streamed: list[tuple[str, int]] = []
    #: None claims nothing.
    room: Room | None = None
    wants_held: bool = False
    wants_pending: bool = False
    #: An attempt's last ones come no later than its end.
    measurements: list[Measurements] = []
    #: Jobs that it is said to hold, and wants the orders of, so as to take them up.
    unknown: list[str] = []


class Order(Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt that a worker has claimed, with what it needs to run it."""

    job: str
    attempt: int
    owner: str
    shape: int
    needs: Needs
    spec: Spec
    context_digest: str
    context: Context
    sandboxes: tuple[str, ...] | None = None
    environment: dict[str, str] | None = None
    trial: TrialOf | None = None
    #: Of an adopted attempt: what the ledger knows of it so far.
    native_id: str | None = None
    started_at: int | None = None


class Synced(Struct):
    now: int
    orders: list[Order] = []
    #: The orders that it asked for.
    adopted: list[Order] = []
    #: The worker's site: in the first answer, and whenever it may have changed.
    site: Site | None = None
    #: Every attempt that the worker holds, when it asked or someone else changed one.
    held: list[tuple[str, int]] | None = None
    #: The lease is gone, and with it every attempt. The worker may join again.
    expired: bool = False
    #: When there will next be something to do, if that is known.
    due_at: int | None = None
    #: If it was asked: whether work could still come without anybody submitting any.
    pending: bool = False
    #: Whatever gives it more work will come with a notice, or at `due_at`.
    may_rest: bool = False


class Membership(Struct, frozen=True):
    worker: str
    #: The ledger's UUID.
    ledger: str
    now: int
    site: Site


class Presence(Struct, frozen=True):
    worker: str
    joined: WorkerJoined
    seen_at: int
    alive: bool


class Backlog(Struct, frozen=True):
    """What a site's worker needs to know to keep pilots."""

    site: Site
    #: How many new pilots the waiting jobs would fill, up to the most that the site may have.
    wanted: int
    #: The scheduler's ids of the pilots that are at work.
    pilots: list[str]
    #: Some of them hold jobs, or are about to.
    is_busy: bool


class Summary(Struct, frozen=True):
    job: Job
    #: For an array's parent: its elements, by state.
    counts: dict[State, int] | None = None


class Detail(Struct, frozen=True):
    job: Job
    #: An observed job has neither of these two.
    spec: Spec | None
    context: Context | None
    attempts: list[Attempt]
    counts: dict[State, int] | None = None
    #: It is somebody else's, so its environment, output and files are left out.
    is_veiled: bool = False


class Reason(Struct, frozen=True):
    code: str
    message: str


class Explanation(Struct, frozen=True):
    id: str
    state: State
    reasons: list[Reason]


class AuditQuery(Struct, frozen=True):
    types: tuple[str, ...] = ()
    actors: tuple[str, ...] = ()
    #: An array's id covers its elements.
    job: str | None = None
    site: str | None = None
    #: On when events occurred; `until` is excluded.
    since: int | None = None
    until: int | None = None
    #: Events that give one of these as the cause of a failure.
    causes: tuple[Cause, ...] = ()
    #: A command, event or source record. An import or a stream covers all of its own.
    caused_by: str | None = None


class AuditPage(Struct, frozen=True):
    events: list[Recorded]
    #: The position to go on from.
    position: int
    #: The log had nothing further.
    done: bool


class Step(Struct, frozen=True):
    event: Recorded
    job: Job


class Replay(Struct, frozen=True):
    events: int
    position: int
    jobs: dict[State, int]
    #: From a rebuild: how many jobs' rows were wrong, and the first of their ids.
    differences: int | None = None
    differing: tuple[str, ...] = ()


class Sandbox(Struct, frozen=True):
    owner: str
    name: str
    size: int
    stored_at: int
    assigned: bool
