"""The list of jobs, one job, and its output."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from jobledger.adapters.client import waiting
from jobledger.adapters.client.views import AttemptInfo, EventInfo, JobInfo
from jobledger.adapters.commands import wording
from jobledger.adapters.console.visit import Page, Visit
from jobledger.domain.event import PRESENT
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.events import Cause
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.state import State
from jobledger.engine.messages import Detail, Step, Stream, Summary

FILTERS = (
    "state",
    "owner",
    "name",
    "site",
    "cause",
    "group",
    "account",
    "project",
    "queue",
    "array",
    "since",
    "until",
)
_PAGE, _MOST_EVENTS, _TAIL = 50, 200, 64 << 10


def chosen(visit: Visit) -> JobFilter:
    given: dict[str, Any] = {name: visit.text(name) for name in FILTERS}
    if label := visit.text("label"):
        key, has_value, value = label.partition("=")
        given["labels"] = {key: value if has_value else None}
    return visit.ledger.filter(**given)


def listing(visit: Visit) -> Page:
    wanted, cut, port = chosen(visit), visit.cut, visit.port
    if wanted.numbers:
        after = visit.text("after")
        elements = (
            port.page(wanted, after, _PAGE)
            if cut == PRESENT
            else port.past.page(wanted, after, cut, _PAGE)
        )
        found = [Summary(job) for job in elements]
        more = {"after": found[-1].job.id} if found else {}
    else:
        found = visit.ledger.newest(replace(wanted, below=visit.number("below")), cut, _PAGE)
        more = {"below": str(found[-1].job.number)} if found else {}
    return Page(
        "jobs",
        {
            "rows": [(JobInfo.of(each.job), each.counts) for each in found],
            "more": more if len(found) == _PAGE else None,
            "is_filtered": wanted != JobFilter(),
            "states": list(State),
            "causes": list(Cause),
        },
    )


def job(visit: Visit) -> Page:
    id = visit.ledger.resolve(visit.names["id"])
    detail, steps = visit.port.detail(id, visit.cut), visit.port.steps(id, visit.cut)
    info = JobInfo.of(detail.job)
    events = [EventInfo.of(step.event) for step in steps[-_MOST_EVENTS:]]
    return Page(
        "job",
        {
            "job": info,
            "stored": detail.job,
            "counts": detail.counts,
            "facts": wording.spec_lines(detail.spec)
            if detail.spec
            else wording.observed_lines(info),
            "reasons": visit.port.why(id, visit.cut).reasons,
            "attempts": [AttemptInfo.of(each) for each in detail.attempts],
            "spans": list(_spans(steps, visit.port.past.time_of(visit.cut))),
            "events": [(event, wording.event_detail(event)) for event in events],
            **_output(visit, id, detail),
        },
    )


def _spans(steps: list[Step], now: int) -> Iterator[tuple[str, int, float, float, float]]:
    """Each stretch in one state: that, its attempt, its start and length in %, its seconds."""
    marks: list[tuple[int, str, int]] = []
    for step in sorted(steps, key=lambda step: step.event.fact.occurred_at):
        state, attempt = step.job.state, step.job.attempt
        if not step.event.fact.data.IS_TIMELESS and (
            not marks or marks[-1][1:] != (state, attempt)
        ):
            marks.append((step.event.fact.occurred_at, state, attempt))
    if not marks:
        return
    end = marks[-1][0] if steps[-1].job.ended_at is not None else max(now, marks[-1][0])
    first, length = marks[0][0], max(end - marks[0][0], 1)
    for (at, name, attempt), until in zip(marks, [*(m[0] for m in marks[1:]), end], strict=True):
        if until > at:
            yield (
                name,
                attempt,
                100 * (at - first) / length,
                100 * (until - at) / length,
                (until - at) / 1e6,
            )


def output(visit: Visit) -> Page:
    id = visit.ledger.resolve(visit.names["id"])
    return Page("output", _output(visit, id, visit.port.detail(id, visit.cut)))


def _output(visit: Visit, id: str, detail: Detail) -> dict[str, Any]:
    number = visit.number("attempt") or waiting.latest(detail.attempts)
    attempt = next((each for each in detail.attempts if each.number == number), None)
    streams: tuple[Stream, ...] = ("stdout", "stderr")
    # What a running job had printed by a past moment is not recorded.
    is_known = attempt is not None and not (visit.is_past and attempt.ended_at is None)
    removed = attempt and attempt.removed
    can_read = is_known and not (detail.is_veiled or detail.job.source or removed)
    texts = (
        {name: _tail(visit, id, attempt, name) for name in streams} if attempt and can_read else {}
    )
    return {
        "id": id,
        "shown": number,
        "texts": {name: text for name, text in texts.items() if text},
        "is_veiled": detail.is_veiled,
        "is_known": is_known,
        "removed": removed,
        "is_live": not visit.is_past and detail.job.ended_at is None and not detail.job.source,
        "state": detail.job.state,
    }


def _tail(visit: Visit, id: str, attempt: Attempt, stream: Stream) -> str:
    size = next((file.size or 0 for file in attempt.outcome.files if file.role == stream), 0)
    start, data = max(size - _TAIL, 0), b""
    for piece in waiting.read(visit.port, id, attempt, stream, start):
        start, data = start or len(data) + len(piece) > _TAIL, (data + piece)[-_TAIL:]
    return "…\n" * bool(start) + data.decode(errors="replace")
