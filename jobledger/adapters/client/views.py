"""What the API returns and `--json` prints. Times are UTC, sizes bytes and durations seconds."""

from datetime import datetime
from typing import Any, Self

from msgspec import Raw, Struct, json, structs

from jobledger.adapters.client.times import datetime_or_none, to_datetime
from jobledger.domain.event import Recorded
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.events import NO_RESULT, Cause, File
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FINAL, Job, State
from jobledger.domain.ledger import Context
from jobledger.engine.messages import Detail, Sandbox

_TIMES = ("retry_at", "last_heard_at", "start_after", "ready_at", "submitted_at")


class Receipt(Struct, frozen=True, gc=False):
    """One job of a bulk submit. Its state is `failed` if it did not pass sanity."""

    id: str
    state: State
    message: str | None = None


class JobInfo(Struct, frozen=True, gc=False):
    id: str
    name: str | None
    state: State
    owner: str | None
    site: str | None
    attempt: int
    cause: Cause | None
    exit_code: int | None
    #: A scheduler's own id for it.
    native_id: str | None
    submitted_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    #: Why it failed, or was held or cancelled.
    message: str | None
    group: str | None
    account: str | None
    project: str | None
    queue: str | None
    labels: dict[str, str]
    priority: int
    cpus: int | None
    memory_bytes: int | None
    gpus: int
    walltime_seconds: float | None
    #: Set on an array as a whole.
    array_size: int | None
    #: Another scheduler ran it, and the ledger only holds its history.
    observed: bool

    @property
    def is_final(self) -> bool:
        return self.state in FINAL

    @classmethod
    def of(cls, job: Job) -> Self:
        needs = job.needs
        return cls(
            job.id, job.name, job.state, job.owner, job.site, job.attempt, job.cause,
            job.exit_code, job.native_id, datetime_or_none(job.submitted_at),
            datetime_or_none(job.started_at), datetime_or_none(job.ended_at), job.message,
            job.group, job.account, job.project, job.queue,
            job.labels or {}, needs.priority, needs.cpus or None, needs.memory, needs.gpus,
            needs.walltime, job.array_size, job.source is not None,
        )  # fmt: skip


class EventInfo(Struct, frozen=True):
    position: int
    stream: str
    version: int
    type: str
    occurred_at: datetime
    recorded_at: datetime
    actor: str
    caused_by: str | None
    attempt: int | None
    data: dict[str, Any]

    @classmethod
    def of(cls, event: Recorded) -> Self:
        fact = event.fact
        data = plain(fact.data)
        for inner in data.keys() & {"spec", "sighting"}:
            _show_times(data[inner])
        return cls(
            event.position, event.stream, event.version, event.type, to_datetime(fact.occurred_at),
            to_datetime(event.recorded_at), event.actor, fact.caused_by, fact.attempt, data,
        )  # fmt: skip


class AttemptInfo(Struct, frozen=True):
    number: int
    #: `matched`, `running`, `succeeded`, `failed`, `cancelled` or `returned`.
    state: str
    site: str
    worker: str | None
    started_at: datetime | None
    ended_at: datetime | None
    cause: Cause | None
    exit_code: int | None
    signal: int | None
    message: str | None
    cpu_seconds: float | None
    peak_memory_bytes: int | None
    files: tuple[File, ...]
    #: Where an observed job ran, in its scheduler's words.
    nodes: str | None

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        outcome = attempt.outcome
        return cls(
            attempt.number, attempt.state, attempt.site, attempt.worker,
            datetime_or_none(attempt.started_at), datetime_or_none(attempt.ended_at),
            attempt.cause, outcome.exit_code, outcome.signal, attempt.message, outcome.cpu_seconds,
            outcome.peak_memory, outcome.files, attempt.nodes,
        )  # fmt: skip


class JobDetail(JobInfo, frozen=True):
    spec: dict[str, Any] | None
    context: Context | None
    attempts: list[AttemptInfo]
    result: Raw
    elements: dict[State, int] | None

    @classmethod
    def whole(cls, detail: Detail) -> Self:
        return cls(
            **structs.asdict(JobInfo.of(detail.job)),
            spec=plain(detail.spec) if detail.spec else None,
            context=detail.context,
            attempts=list(map(AttemptInfo.of, detail.attempts)),
            result=detail.attempts[-1].outcome.result if detail.attempts else NO_RESULT,
            elements=detail.counts,
        )


class SandboxInfo(Struct, frozen=True):
    name: str
    owner: str
    size: int
    stored_at: datetime
    assigned: bool

    @classmethod
    def of(cls, it: Sandbox) -> Self:
        return cls(it.name, it.owner, it.size, to_datetime(it.stored_at), it.assigned)


def plain(value: object) -> dict[str, Any]:
    """A stored structure as plain data, with its times readable."""
    data: dict[str, Any] = json.decode(json.encode(value))
    _show_times(data)
    return data


def spec_summary(spec: Spec) -> dict[str, Any]:
    """A spec as `inspect` gives it: the keys that every format has, and then the whole."""
    return {
        "name": spec.name,
        "command": spec.command,
        "function": spec.function,
        "count": spec.array.size if spec.array else 1,
        "input_data": spec.input_data,
        "input_sandbox": spec.input_sandbox,
        "resources": {
            "cpus": spec.cpus,
            "memory_bytes": spec.memory,
            "gpus": spec.gpus,
            "walltime_seconds": spec.walltime,
        },
        "roles": {role.name: role.replicas for role in spec.roles},
        "spec": plain(spec),
    }


def _show_times(data: dict[str, Any]) -> None:
    for key in _TIMES:
        if isinstance(data.get(key), int):
            data[key] = json.decode(json.encode(to_datetime(data[key])))
