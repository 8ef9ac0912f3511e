"""`sacct --json`. Since Slurm 23.02 many numbers are objects, and states are lists."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jobledger.adapters.histories import figures
from jobledger.adapters.histories.history import Item, Rejected
from jobledger.adapters.histories.json_stream import Member
from jobledger.adapters.histories.report import Allocation, Report, Request
from jobledger.adapters.histories.slurm import jobs, values
from jobledger.adapters.histories.text import Unusable, intact
from jobledger.domain.errors import BadInput
from jobledger.domain.job.records import Record

_MIB = 1 << 20
#: These follow the base state in a list, and say more than it does.
_FLAGS = ("REQUEUED", "RESIZING", "REVOKED")


def read(members: Iterator[Member | Rejected]) -> Iterator[Item]:
    for index, member in enumerate(members):
        if isinstance(member, Rejected):
            yield member
            continue
        line, _, job = member
        if index == 0 and _at(job, "time") is None:
            raise Unusable(line, "these jobs are not from Slurm's accounting: use `sacct --json`")
        try:
            yield from _records(line, job)
        except BadInput as error:
            yield Rejected(line, str(error))


def _records(line: int, job: Any) -> list[Record]:
    started, elapsed = _number(job, "time", "start") or None, _number(job, "time", "elapsed")
    steps = _list(job, "steps")
    given = _trackable(job, "allocated")
    report = Report(
        _number(job, "time", "submission") or None,
        owner=_text(job, "user") or _text(job, "association", "user"),
        group=_text(job, "group"),
        name=_text(job, "name"),
        account=_text(job, "account"),
        project=(_text(job, "wckey", "wckey") or "").lstrip("*") or None,
        queue=_text(job, "partition"),
        request=_request(job),
        started=started,
        allocation=Allocation(given.cpus, given.gpus, _text(job, "nodes")),
        status=_status(job),
        seen=started + elapsed if started and elapsed else None,
        ended=_number(job, "time", "end") or None,
        cpu_seconds=figures.span(_cpu_seconds(job) or sum(map(_cpu_seconds, steps)) or None),
        peak_memory=figures.size(max(map(_peak_memory, steps), default=0) or None),
    )
    code = figures.count(_number(job, "exit_code", "return_code"))
    signal = _number(job, "exit_code", "signal", "id") or _number(
        job, "exit_code", "signal", "signal_id"
    )
    reason = "JobHeld" if _at(job, "hold") is True else _text(job, "state", "reason")
    return jobs.records(line, _job_id(job), report, code, figures.count(signal), reason)


def _job_id(job: Any) -> str:
    """As the parsable form writes it, so that both forms name one job alike."""
    if array := _number(job, "array", "job_id"):
        if (index := figures.count(_number(job, "array", "task_id"))) is not None:
            return f"{array}_{index}"
        if indices := _text(job, "array", "task"):
            return f"{array}_[{indices}]"
    leader, offset = _number(job, "het", "job_id"), _number(job, "het", "job_offset")
    if leader and offset is not None:
        return f"{leader}+{offset}"
    if (number := _number(job, "job_id")) is None:
        raise BadInput("it has no job_id")
    return str(number)


def _status(job: Any) -> str | None:
    words = _list(job, "state", "current")
    word = next((w for w in words if w in _FLAGS), words[0] if words else None)
    status = _text(word) or _text(job, "state", "current")
    by = _text(job, "kill_request_user")
    return f"{status} by {by}" if status == "CANCELLED" and by else status


def _request(job: Any) -> Request:
    asked = _trackable(job, "requested")
    cpus = asked.cpus or figures.count(_number(job, "required", "CPUs")) or None
    for_cpus = (_number(job, "required", "memory_per_cpu") or 0) * (cpus or 1)
    for_nodes = (_number(job, "required", "memory_per_node") or 0) * (
        _number(job, "allocation_nodes") or 1
    )
    memory = asked.memory or figures.size((for_cpus or for_nodes) * _MIB) or None
    minutes = figures.count(_number(job, "time", "limit"))
    return Request(cpus, memory, asked.gpus, figures.span(minutes * 60) if minutes else None)


def _trackable(job: Any, which: str) -> values.Trackable:
    return values.trackable(
        ",".join(
            "/".join(filter(None, (_text(item, "type"), _text(item, "name"))))
            + f"={_number(item, 'count')}"
            for item in _list(job, "tres", which)
        )
    )


def _cpu_seconds(job_or_step: Any) -> float:
    total = _at(job_or_step, "time", "total")
    return (_number(total, "seconds") or 0) + (_number(total, "microseconds") or 0) / 1e6


def _peak_memory(step: Any) -> int:
    """In bytes. Slurm files what a step took in, which includes memory, under `requested`."""
    peaks = _list(step, "tres", "requested", "max")
    return max((_number(p, "count") or 0 for p in peaks if _at(p, "type") == "mem"), default=0)


def _at(tree: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(tree, dict):
            return None
        tree = tree[key] if key in tree else tree.get(_in_any_case(key, tuple(tree)))
    return tree


@lru_cache(maxsize=1024)
def _in_any_case(key: str, keys: tuple[str, ...]) -> str | None:
    return next((each for each in keys if each.lower() == key.lower()), None)


def _list(tree: Any, *path: str) -> list[Any]:
    found = _at(tree, *path)
    return found if isinstance(found, list) else []


def _text(tree: Any, *path: str) -> str | None:
    found = _at(tree, *path)
    return intact(found) if found and isinstance(found, str) else None


def _number(tree: Any, *path: str) -> int | None:
    found = _at(tree, *path)
    if isinstance(found, dict):
        found = found.get("number") if found.get("set") and not found.get("infinite") else None
    return int(found) if isinstance(found, int | float) and 0 <= found < 1 << 63 else None
