"""A job's state, and the one fold that makes it from events."""

from collections import Counter
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import replace

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause
from jobledger.domain.job.ids import WHOLE, job_id


class State(StrEnum):
    SUBMITTED = "submitted"
    HELD = "held"
    WAITING = "waiting"
    MATCHED = "matched"
    RUNNING = "running"
    STALLED = "stalled"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def as_said(self) -> str:
        """What follows the job in a sentence."""
        verb = {"succeeded": "has", "failed": "has", "cancelled": "was"}.get(self, "is")
        return f"{verb} {self}"


# Looking a member up on an enum is slow enough to show in a fold's profile.
SUBMITTED, HELD, WAITING, MATCHED, RUNNING, STALLED, SUCCEEDED, FAILED, CANCELLED = State

#: A worker holds an attempt of the job.
ACTIVE = frozenset({MATCHED, RUNNING, STALLED})
FINAL = frozenset({SUCCEEDED, FAILED, CANCELLED})

_LINES = 1 << 48


class Needs(Struct, frozen=True, omit_defaults=True, gc=False):
    """The part of a spec that matching and retrying read."""

    #: 0 where an observed job's source does not say.
    cpus: int = 1
    memory: int | None = None
    gpus: int = 0
    sites: tuple[str, ...] = ()
    banned_sites: tuple[str, ...] = ()
    priority: int = 0
    never_twice: bool = False
    throttle: int | None = None
    walltime: float | None = None
    retries: int | None = None
    #: Some of the submitter's variables are kept for it, outside the log.
    inherits_env: bool = False
    arch: str | None = None
    os: str | None = None
    tags: tuple[str, ...] = ()
    resources: tuple[tuple[str, int], ...] = ()
    #: Its script asks for what only a scheduler can give.
    scheduler: bool = False


class Job(Struct, frozen=True, omit_defaults=True, gc=False):
    """A job as it stands. Every field is either always set, or None by default."""

    number: int
    element: int
    version: int
    state: State
    #: The latest attempt's number; 0 before the first.
    attempt: int
    #: An observed job's source may give neither this nor the owner.
    submitted_at: int | None
    changed_at: int
    #: The job does not start before this, and queues in this order.
    ready_at: int
    #: Jobs of one shape fit the same workers and limits, so matching looks at each shape once.
    shape: int
    needs: Needs
    owner: str | None
    group: str | None = None
    name: str | None = None
    #: The latest attempt's site, or the only one that the job may use.
    site: str | None = None
    account: str | None = None
    project: str | None = None
    queue: str | None = None
    labels: dict[str, str] | None = None
    #: Its idempotency key, or for an observed job `SITE:NATIVE_ID`.
    key: str | None = None
    key_index: int | None = None
    #: Set on an array's parent, which never runs.
    array_size: int | None = None
    sandboxes: tuple[str, ...] | None = None
    #: How many dependencies it still waits for.
    unmet: int | None = None
    worker: str | None = None
    started_at: int | None = None
    ended_at: int | None = None
    cause: Cause | None = None
    exit_code: int | None = None
    message: str | None = None
    own_retries: int | None = None
    infrastructure_retries: int | None = None
    #: The reports already recorded as refused, each as `attempt:report`.
    refused: tuple[str, ...] | None = None
    native_id: str | None = None
    #: None for a job that the ledger runs. A retracted one is kept only to hold its number.
    source: Literal["observed", "retracted"] | None = None
    #: Shapes of one owner, group, project and pipeline that want the same sites. See `lines_for`.
    line: int | None = None
    #: The places whose fault its failures were.
    excused: tuple[str, ...] | None = None
    #: The trial that it runs, as `EXPERIMENT.NUMBER`.
    trial: str | None = None
    #: The step that it is for, as `PIPELINE.NUMBER`.
    step: str | None = None

    @property
    def id(self) -> str:
        return job_id(self.number, self.element)


def begin(number: int, element: int, fact: Fact, parent: Job | None = None) -> Job:
    """The state after a stream's first event. An element takes its description from `parent`."""
    at = fact.occurred_at
    if parent is not None:
        shape = _throttled_shape(parent.shape, number) if parent.needs.throttle else parent.shape
        return Job(
            number, element, 1, WAITING, 0, at, at, parent.ready_at, shape, parent.needs,
            parent.owner, parent.group, parent.name, parent.site, parent.account, parent.project,
            parent.queue, parent.labels, sandboxes=parent.sandboxes, line=parent.line,
        )  # fmt: skip
    event = fact.data
    assert isinstance(event, events.Submitted) and event.spec and event.owner is not None
    spec = event.spec
    array = spec.array
    needs, shape, line = _kind(
        event.owner, event.group, spec.project, event.step and event.step.partition(".")[0],
        spec.cpus, spec.memory, spec.gpus, spec.sites,
        spec.banned_sites, spec.priority, spec.never_twice, array and array.throttle,
        spec.walltime, spec.retries, bool(spec.inherit_env), spec.arch, spec.os, spec.tags,
        _amounts(spec.resources) if spec.resources else (), event.needs_scheduler,
    )  # fmt: skip
    return Job(
        number, WHOLE, 1, SUBMITTED, 0, at, at,
        at if spec.start_after is None else max(at, spec.start_after), shape, needs,
        event.owner, event.group, spec.name, spec.sites[0] if len(spec.sites) == 1 else None,
        spec.account, spec.project, spec.queue, spec.labels, event.key, event.key_index,
        array.size if array else None, line=line,
        step=event.step,
        trial=None if event.trial is None else f"{event.trial.experiment}.{event.trial.number}",
    )  # fmt: skip


def evolve(job: Job, fact: Fact) -> Job:
    """The state after one more event. It reads no policy: events hold what was decided."""
    event: Any = fact.data
    kind, at, version = type(event), fact.occurred_at, job.version + 1

    # The events of every job's life come first, and each makes its state in one step.
    if kind is events.SanityPassed:
        state = WAITING if job.array_size is None else SUBMITTED
        return replace(job, version=version, changed_at=at, state=state)
    if kind is events.Matched:
        return replace(
            job, version=version, changed_at=at, state=MATCHED, attempt=fact.attempt,
            site=event.site, worker=event.worker, cause=None, exit_code=None, message=None,
            native_id=None,
        )  # fmt: skip
    if kind is events.Started or kind is events.ArrayStarted:
        return replace(
            job, version=version, changed_at=at, state=RUNNING, started_at=at, message=None
        )
    if kind is events.Succeeded:
        return replace(
            job, version=version, changed_at=at, state=SUCCEEDED, ended_at=at,
            exit_code=event.outcome.exit_code,
        )  # fmt: skip
    return replace(job, version=version, changed_at=at, **_changes(job, fact))


def _changes(job: Job, fact: Fact) -> dict[str, Any]:
    at = fact.occurred_at
    match fact.data:
        case events.Cancelled(reason=reason):
            return _ended(CANCELLED, at, message=reason)
        case events.Dispatched(native_id=native_id):
            # Whatever kept it from being sent has passed.
            return {"native_id": native_id, "message": None if job.state in ACTIVE else job.message}
        case events.Delayed(reason=reason):
            return {"message": reason}
        case events.Adopted(worker=worker):
            return {"worker": worker}
        case events.SandboxAssigned(sandboxes=sandboxes):
            return {"sandboxes": sandboxes}
        case events.Held(reason=reason):
            return {"state": HELD, "message": reason}
        case events.Released():
            return {"state": WAITING, "message": None}
        case events.Blocked(after=after):
            return {"unmet": len(after)}
        case events.DependencyMet():
            return {"unmet": (job.unmet or 1) - 1 or None}
        case events.Returned():
            # Why it could not be sent no longer matters.
            message = job.message if job.native_id else None
            return {"state": WAITING, "worker": None, "message": message}
        case events.Stalled():
            return {"state": STALLED}
        case events.Revived():
            return {"state": MATCHED if job.started_at is None else RUNNING}
        case events.AttemptFailed(cause=cause) as failure:
            budget = _budget(cause)
            return {
                "state": WAITING,
                "ready_at": failure.retry_at,
                "worker": None,
                "started_at": None,
                "cause": cause,
                "exit_code": failure.outcome.exit_code,
                "message": failure.message,
                budget: (getattr(job, budget) or 0) + 1,
            }
        case events.Failed(cause=cause, message=message, outcome=outcome):
            # An array that fails sanity never gets elements, so it counts as one job.
            return _ended(FAILED, at, cause, message, outcome.exit_code) | {"array_size": None}
        case events.Rerun():
            forgotten = ("worker", "started_at", "ended_at", "cause", "exit_code", "message")
            budgets = ("own_retries", "infrastructure_retries", "excused")
            # Elements copy their parent's `ready_at`, so that must stay as it was submitted.
            ready_at = job.ready_at if job.array_size else max(at, job.ready_at)
            return dict.fromkeys(forgotten + budgets) | {"state": WAITING, "ready_at": ready_at}
        case events.Excused(places=places, causes=causes):
            refunds = Counter(map(_budget, causes)).items()
            return {
                **{
                    budget: max((getattr(job, budget) or 0) - n, 0) or None for budget, n in refunds
                },
                "excused": places,
                "ready_at": min(job.ready_at, at),
            }
        case events.ReportRefused(report=report):
            return {"refused": (*(job.refused or ()), f"{fact.attempt}:{report}")}
        case events.OutputRemoved() | events.SandboxesRemoved():
            return {}
        case events.ArrayFilled():
            return {"state": WAITING}
        case events.ArrayEnded(failed=failed, cancelled=cancelled):
            if failed:
                return _ended(FAILED, at, message=f"{failed} of {job.array_size} elements failed")
            return _ended(CANCELLED if cancelled else SUCCEEDED, at)
    raise TypeError(f"{fact.data.TYPE} cannot follow a job's first event")


def _budget(cause: Cause) -> str:
    return "infrastructure_retries" if cause.is_infrastructure else "own_retries"


def _ended(
    state: State,
    at: int,
    cause: Cause | None = None,
    message: str | None = None,
    exit_code: int | None = None,
) -> dict[str, Any]:
    return {
        "state": state,
        "ended_at": at,
        "unmet": None,
        "cause": cause,
        "message": message,
        "exit_code": exit_code,
    }


def _amounts(resources: dict[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(pair for pair in resources.items() if pair[1]))


@lru_cache(maxsize=4096)
def _kind(
    owner: str, group: str | None, project: str | None, pipeline: str | None, *fields: Any
) -> tuple[Needs, int, int]:
    """The needs, the shape and the line."""
    needs, who = Needs(*fields), (owner, group, project, *filter(None, [pipeline]))
    first = _first_line(needs.sites[0]) if len(needs.sites) == 1 else 0
    line = first + _hash(who, needs.sites, needs.banned_sites) % _LINES
    # The log gives a whole walltime back as a float, which is other JSON.
    walltime = needs.walltime and float(needs.walltime)
    shape = _hash(who, replace(needs, walltime=walltime, retries=None, inherits_env=False))
    return needs, shape, line


@lru_cache(maxsize=256)
def lines_for(site: str) -> tuple[tuple[int, int], ...]:
    """Ranges of lines that hold every job that may want the site.

    The jobs that ask for one site alone have a range for it, so other sites' workers skip them.
    """
    return tuple((first, first + _LINES - 1) for first in (0, _first_line(site)))


def _first_line(site: str) -> int:
    return (1 + _hash(site) % 32767) * _LINES


@lru_cache(maxsize=64)
def _throttled_shape(shape: int, array: int) -> int:
    """A throttle counts one array's elements, so each such array queues apart."""
    return _hash(shape, array)


def _hash(*parts: object) -> int:
    return int.from_bytes(blake2b(json.encode(parts), digest_size=8).digest(), signed=True)
