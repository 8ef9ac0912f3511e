"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers for each job."""

import math
import re
from collections.abc import Iterator

from jobledger.adapters.histories.figures import count, size, span
from jobledger.adapters.histories.history import Item, Rejected
from jobledger.adapters.histories.report import Allocation, Ending, Report, Request, tell
from jobledger.adapters.histories.text import Line
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import Cause
from jobledger.domain.job.records import Record

OPENING = re.compile(
    r"(?i)\s*(;\s*(Version|Computer|Installation|MaxJobs|MaxRecords|UnixStartTime)\s*:"
    r"|\d+(\s+-?\d[\d.e+-]*){17}\s*$)"
)
_ORIGIN = re.compile(r"(?i)\s*;\s*UnixStartTime\s*:\s*(\d{1,12})\b")
_FIELDS = 18
_SUMMED_UP = re.compile(r"\s*;\s*Preemption\s*:\s*Double\b", re.IGNORECASE)
#: Parts of a job that was swapped out: one that is continued, and the last of a good and a bad job.
_PARTIAL = (2, 3, 4)
_CONTINUED = 2
_CANCELLED = 5
_ENDINGS: dict[float | None, Ending] = {
    **dict.fromkeys((0, 4), Ending("failed", "the log says that it failed, and not why")),
    **dict.fromkeys((1, 3), Ending("succeeded")),
    _CONTINUED: Ending("requeued", "was swapped out, to go on later", Cause.PREEMPTED),
    _CANCELLED: Ending("cancelled"),
}
_UNTOLD = Ending("failed", "the log does not say how it ended")

#: By job: when it was submitted, and when its latest part ended.
_Paused = dict[float, tuple[float, float]]


def read(lines: Iterator[Line]) -> Iterator[Item]:
    origin, has_summaries, last_whole = 0, False, None
    paused: _Paused = {}
    for number, line in lines:
        if found := _ORIGIN.match(line):
            origin = int(found[1])
        elif words := line.partition(";")[0].split():
            try:
                numbers = _numbers(words)
                job = numbers[0]
                if job is None or numbers[10] not in _PARTIAL:
                    last_whole = job
                    yield _record(number, numbers, origin)
                elif has_summaries or job == last_whole:
                    yield Record(number, f"{job:.0f}", [])
                else:
                    yield _record(number, _part(job, numbers, paused), origin)
            except BadInput as error:
                yield Rejected(number, str(error))
        elif _SUMMED_UP.match(line):
            has_summaries = True


def _part(job: float, numbers: list[float | None], paused: _Paused) -> list[float | None]:
    """Timed from the job's submission. A part with no submit time waits from the last one's end."""
    _, submit, wait, run = numbers[:4]
    if job in paused:
        first, end = paused.pop(job)
        since = end if submit is None else submit
        submit, wait = first, None if wait is None else since + wait - first
    if numbers[10] == _CONTINUED and submit is not None:
        paused[job] = submit, submit + (wait or 0) + (run or 0)
    return [job, submit, wait, *numbers[3:]]


def _numbers(words: list[str]) -> list[float | None]:
    if len(words) != _FIELDS:
        raise BadInput(f"SWF has {_FIELDS} fields, and it has {len(words)}")
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = [math.nan]
    if not all(abs(number) < 1e18 for number in numbers):
        raise BadInput("one of its fields is not a number, or is far too large")
    return [None if number < 0 else number for number in numbers]


def _record(line: int, numbers: list[float | None], origin: int) -> Record:
    job, submit, wait, run, cpus, cpu_each, used_each, wanted, limit, wanted_each = numbers[:10]
    status, user, group, program, queue = numbers[10:15]
    if job is None or submit is None:
        raise BadInput("it has no job number, or no submit time")
    report = Report(
        origin + submit,
        owner=_label(user),
        group=_label(group),
        name=_label(program),
        queue=_label(queue),
        request=Request(_cpus(wanted), _bytes(wanted_each, wanted or cpus), None, span(limit)),
        allocation=Allocation(_cpus(cpus)),
        state=_ENDINGS.get(status, _UNTOLD),
        status=f"status {_label(status) or -1}",
        seen=origin + submit + (wait or 0) + (run or 0),
        cpu_seconds=span(cpu_each * cpus) if cpu_each is not None and cpus else None,
        peak_memory=_bytes(used_each, cpus),
    )
    if wait is not None:
        # The wait of a job that was cancelled in the queue is the time until its cancellation.
        never_ran = status == _CANCELLED and not run
        report.started = None if never_ran else origin + submit + wait
        report.ended = report.seen if never_ran or run is not None else None
    return Record(line, f"{job:.0f}", tell(report))


def _label(number: float | None) -> str | None:
    return None if number is None else f"{number:.0f}"


def _cpus(number: float | None) -> int | None:
    return None if number is None else count(round(number))


def _bytes(kibibytes_each: float | None, cpus: float | None) -> int | None:
    return size(round(kibibytes_each * 1024 * cpus)) if kibibytes_each and cpus else None
