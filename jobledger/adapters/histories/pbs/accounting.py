"""Accounting logs: `MM/DD/YYYY HH:MM:SS;type;id;key=value key=value …`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

from msgspec import Struct

from jobledger.adapters.histories.figures import moment, whole
from jobledger.adapters.histories.history import Detected, Item, Options, Rejected
from jobledger.adapters.histories.local_time import offset_between, wall_time, zone_needed
from jobledger.adapters.histories.pbs import attributes, exits, stamps
from jobledger.adapters.histories.pbs.attributes import Attributes
from jobledger.adapters.histories.pbs.stamps import Anchor
from jobledger.adapters.histories.report import Ending, Report, tell
from jobledger.adapters.histories.text import Line, Unterminated, intact
from jobledger.domain.errors import BadInput
from jobledger.domain.event import Event, Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause, Sighting
from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Dialect

RECORD = re.compile(r"(\d\d/\d\d/\d{4} \d\d:\d\d):([0-6]\d)(?:\.\d+)?;(\w);([^;]*);", re.ASCII)
#: How many records may wait for an anchor.
LOOK_AHEAD = 20_000

#: A value is quoted, or runs to the next key: some hold spaces, and `-L tasks=1` is one value.
_FIELD = re.compile(
    r"""(?<!\S)([\w.-]++)=(?:"([^"]*+)"(?!\S)|'([^']*+)'(?!\S)"""
    r"""|(\S*+(?:\ ++(?:tasks=|(?![\w.-]++=))\S++)*+))"""
)
#: The types of record that tell of a job, and the field that repeats each one's stamp.
_OWN_TIME = {"Q": "qtime", "S": "start", "E": "end", "R": "end", "D": "", "A": ""}
#: What a whole record of each type has.
_REQUIRED = {"Q": "queue", "S": "exec_host", "E": "Exit_status", "D": "requestor"}
_REQUEUED = Ending("requeued", "the scheduler requeued it")


class _Entry(Struct, gc=False):
    line: int
    wall: int
    kind: str
    native_id: str
    fields: Attributes
    #: Seconds since the epoch, if its fields give its own time.
    at: int | None


def read(lines: Iterator[Line], options: Options) -> Iterator[Item]:
    waiting: list[_Entry | Item] = []
    last: Anchor | None = None
    # What the waiting records follow: the last anchor, or a record that was dated without one.
    before: Anchor | None = None
    is_detected = False
    for number, line in lines:
        entry = _entry(number, line)
        if type(entry) is _Entry:
            if not is_detected and (dialect := attributes.dialect(entry.fields)):
                is_detected = True
                options = options._replace(dialect=options.dialect or dialect)
                waiting.append(Detected(dialect))
            offset = None if entry.at is None else offset_between(entry.wall, entry.at)
            if offset is not None and (not last or stamps.is_credible(entry.wall, offset, last)):
                anchor = Anchor(entry.wall, offset)
                if waiting:
                    yield from _dated(waiting, before, anchor, options)
                    waiting.clear()
                last = before = anchor
                yield _record(entry, options.dialect)
                continue
            if entry.kind == "Q":
                # A job that returns to a queue can keep its old `qtime`.
                entry.at = None
            elif entry.at is not None:
                entry = _record(entry, options.dialect)
        waiting.append(entry)
        if len(waiting) >= LOOK_AHEAD:
            yield from _dated(waiting, before, None, options)
            for dated in waiting:
                if isinstance(dated, _Entry) and dated.at is not None:
                    before = Anchor(dated.wall, dated.wall - dated.at)
            waiting.clear()
    yield from _dated(waiting, before, None, options)


def _dated(
    waiting: list[_Entry | Item], before: Anchor | None, after: Anchor | None, options: Options
) -> list[Item]:
    if undated := [entry for entry in waiting if isinstance(entry, _Entry)]:
        if not (before or after or options.timezone):
            raise zone_needed(undated[0].line)
        times = stamps.date([entry.wall for entry in undated], before, after, options.timezone)
        for entry, at in zip(undated, times, strict=True):
            entry.at = at
    return [_record(it, options.dialect) if isinstance(it, _Entry) else it for it in waiting]


def _entry(number: int, line: str) -> _Entry | Item:
    try:
        found = RECORD.match(intact(line))
        if not found:
            raise BadInput("it does not begin as `MM/DD/YYYY HH:MM:SS;type;id;`")
        minute, second, kind, job_id = found.groups()
        own_time = _OWN_TIME.get(kind)
        if own_time is None:
            return Record(number, job_id, [])
        native_id = attributes.native_id(job_id)
        if native_id[-2:] == "[]":
            return Record(number, native_id, [])
        text = line[found.end() :]
        fields = {"message": text.strip()} if kind == "A" else attributes.respelt(_fields(text))
        if type(line) is Unterminated and _is_torn(kind, text, fields):
            raise BadInput("it is cut short: import the file again once it is whole")
        wall = _minute(minute) + int(second)
        return _Entry(number, wall, kind, native_id, fields, _epoch(fields, own_time))
    except BadInput as error:
        return Rejected(number, str(error))


def _fields(text: str) -> Attributes:
    if '"' not in text and "'" not in text:
        try:
            return dict([word.split("=", 1) for word in text.split()])
        except ValueError:
            pass
    return {key: double or single or bare for key, double, single, bare in _FIELD.findall(text)}


def _is_torn(kind: str, text: str, fields: Attributes) -> bool:
    """A last line with no end is taken only if nothing shows that it was cut."""
    if kind not in _REQUIRED:
        return False
    key, _, value = text.rstrip().rpartition(" ")[2].partition("=")
    if not value or _REQUIRED[kind] not in fields:
        return True
    if key.endswith(("walltime", "cput")):
        return not re.fullmatch(r"\d+:\d\d:\d\d", value)
    if key.endswith("mem"):
        return not value[-1].isalpha()
    return key in ("exec_host", "end") or (key == "Exit_status" and value != "0")


@lru_cache(maxsize=256)
def _minute(text: str) -> int:
    month, day, year, hour, minute = text[:2], text[3:5], text[6:10], text[11:13], text[14:]
    try:
        return wall_time(
            datetime(int(year), int(month), int(day), int(hour), int(minute), tzinfo=UTC)
        )
    except ValueError:
        raise BadInput(f"{text!r} is not a time, as MM/DD/YYYY HH:MM") from None


def _epoch(fields: Attributes, name: str) -> int | None:
    """PBS writes 0 for a moment that has not come."""
    text = fields.get(name)
    return None if text is None else whole(text, name) or None


def _record(entry: _Entry, dialect: Dialect | None) -> Item:
    try:
        return Record(entry.line, entry.native_id, _facts(entry, dialect))
    except BadInput as error:
        return Rejected(entry.line, str(error))


def _facts(entry: _Entry, dialect: Dialect | None) -> list[Fact]:
    kind, fields, at = entry.kind, entry.fields, entry.at
    assert at is not None
    get = fields.get
    if kind == "D" or kind == "A":
        return [Fact(moment(at), _order(kind, fields))]
    if kind == "Q" and "ctime" not in fields:
        return [Fact(moment(at), events.Queued(Sighting(queue=get("queue") or None)))]

    report = Report(
        _epoch(fields, "ctime"), False, get("user") or None, get("group") or None,
        get("jobname") or None, get("account") or None, get("project") or None,
        get("queue") or None, attributes.request(fields),
    )  # fmt: skip
    if kind == "Q":
        report.state, report.seen = "queued", at
        return tell(report)
    report.started = at if kind == "S" else _epoch(fields, "start")
    if report.started is not None:
        report.allocation = attributes.allocation(fields, report.request)
    if kind != "S":
        status = get("Exit_status")
        report.ended, report.status = at, status and f"Exit_status={status}"
        report.state = _ending(kind, fields, attributes.dialect(fields) or dialect)
        report.cpu_seconds = attributes.seconds(get("resources_used.cput"))
        report.peak_memory = attributes.size(get("resources_used.mem"))
    return tell(report)


def _order(kind: str, fields: Attributes) -> Event:
    if kind == "D":
        return events.Cancelled(
            sighting=Sighting(by=fields.get("requestor") or None, is_order=True)
        )
    said = fields["message"] or None
    return events.Failed(
        Cause.UNKNOWN,
        said or "the scheduler aborted it",
        sighting=Sighting(status=said, is_order=True),
    )


def _ending(kind: str, fields: Attributes, dialect: Dialect | None) -> Ending:
    status, has_started = fields.get("Exit_status"), fields.get("start") != "0"
    if status is None:
        if kind == "R":
            return _REQUEUED
        if "end" not in fields:
            raise BadInput("it is cut short: an E record has an `end` or an `Exit_status`")
        return exits.UNTOLD if has_started else exits.NEVER_STARTED
    ending = exits.ending(status, dialect, has_started)
    # PBS Pro writes R for a retry, so its E is the job's end whatever the status.
    if kind == "R" or (ending.exit_code == exits.RETRY and dialect != "pbspro"):
        return ending._replace(kind="requeued") if ending.kind == "failed" else _REQUEUED
    return ending
