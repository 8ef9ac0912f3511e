"""Bounds on what a token sends. One absurd number in the log could stop every worker."""

from collections.abc import Iterable

from jobledger.domain import repeats
from jobledger.domain.errors import BadInput
from jobledger.domain.event import Fact
from jobledger.domain.imports import IMPORT_PREFIX
from jobledger.domain.job.events import Outcome
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import NO_ARGS, NO_KWARGS, Array, Spec
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.imports.port import Delivery
from jobledger.engine.messages import CHUNK, Sync

_COUNT, _SIZE, _TIME = 10**9, 1 << 62, 1 << 53


def _within(what: str, numbers: Iterable[float | None], bound: int) -> None:
    if any(number is not None and not -bound <= number <= bound for number in numbers):
        raise BadInput(f"{what} must be at most {bound:,}")


def amounts(it: Spec) -> None:
    if not (-_COUNT <= it.cpus <= _COUNT and -_COUNT <= it.gpus <= _COUNT):
        raise BadInput(f"cpus and gpus must be at most {_COUNT:,}")
    if it.priority or it.retries or it.resources:
        counts = (it.priority, it.retries, *(it.resources or {}).values())
        _within("a priority, retries and resources", counts, _COUNT)
    if it.memory or it.walltime or it.start_after:
        _within("memory", [it.memory], _SIZE)
        _within("a walltime or a time", [it.walltime, it.start_after], _TIME)


def spec(it: Spec) -> None:
    amounts(it)
    if it.work is not None:
        raise BadInput("only a pipeline gives a job a step's work")
    if it.args is not NO_ARGS and memoryview(it.args)[0] != ord("["):
        raise BadInput("a function's args must be a list")
    if it.kwargs is not NO_KWARGS and memoryview(it.kwargs)[0] != ord("{"):
        raise BadInput("a function's kwargs must be an object")
    if it.array is not None and (not it.array.ranges or _reparsed(it.array) != it.array):
        raise BadInput("an array's ranges must be in order, and apart")
    for dependency in it.after:
        if parse_id(dependency.job) != dependency.job:
            raise BadInput(f"{dependency.job!r} is not a job id")
    if it.script is not None and it.script.digest is not None:
        raise BadInput("send a script's text, and not a digest")


def _reparsed(array: Array) -> Array:
    ranges = ",".join(f"{first}-{last}:{step}" for first, last, step in array.ranges)
    return Array.parse(ranges + (f"%{array.throttle}" if array.throttle is not None else ""))


def worker(joined: WorkerJoined) -> None:
    has = joined.capacity
    _within("a worker's CPUs, GPUs and process id", [has.cpus, has.gpus, joined.pid], _COUNT)
    _within("a worker's memory and job numbers", [has.memory, *(joined.only or ())], _SIZE)
    _within("the time at which a pilot leaves", [joined.leaves_at], _TIME)


def sync(it: Sync) -> None:
    if len(it.reports) > 4 * CHUNK:
        raise BadInput(f"one request may hold {4 * CHUNK:,} reports at most")
    for report in it.reports:
        if type(report) is End:
            _outcome(report.outcome)


def _outcome(outcome: Outcome) -> None:
    _within(
        "an exit code, a signal or CPU seconds",
        [outcome.exit_code, outcome.signal, outcome.cpu_seconds],
        _COUNT,
    )
    if outcome.peak_memory or outcome.files:
        _within("a size", [outcome.peak_memory, *(file.size for file in outcome.files)], _SIZE)


def delivery(it: Delivery) -> None:
    """Its id is the name of a stream, and its facts go into the log as they are."""
    if not it.id.startswith(IMPORT_PREFIX):
        raise BadInput(f"an import's id must begin with {IMPORT_PREFIX}")
    if it.finished and not repeats.FORM.fullmatch(it.finished.repeats):
        raise BadInput("an import's repeats must be positions and runs of them, as in 12-40 57")
    periods = it.finished.periods if it.finished else ()
    _within("a time", (at for period in periods for at in period), _TIME)
    for record in it.records:
        for fact in record.facts:
            _observation(fact)


def _observation(fact: Fact) -> None:
    if (seen := getattr(fact.data, "sighting", None)) is None:
        raise BadInput(f"an import holds only events with a sighting, and no {fact.data.TYPE}")
    _within("a walltime or a time", [fact.occurred_at, seen.submitted_at, seen.walltime], _TIME)
    _within("cpus, gpus and attempts", [seen.cpus, seen.gpus, fact.attempt], 1 << 31)
    _within("memory", [seen.memory], _SIZE)
    if outcome := getattr(fact.data, "outcome", None):
        # A job on a large cluster can use more CPU seconds than one of a worker's may report.
        _within("CPU seconds", [outcome.cpu_seconds], _TIME)
        _within("a size", [outcome.peak_memory, *(file.size for file in outcome.files)], _SIZE)
