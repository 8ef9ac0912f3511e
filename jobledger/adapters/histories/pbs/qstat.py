"""What `qstat -f` lists: a snapshot, dated only by the times in it."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from jobledger.adapters.histories.figures import whole
from jobledger.adapters.histories.history import Detected, Item, Options, Rejected
from jobledger.adapters.histories.local_time import (
    Readings,
    offset_between,
    readings,
    settle,
    wall_time,
    zone_needed,
)
from jobledger.adapters.histories.pbs import attributes, exits
from jobledger.adapters.histories.pbs.attributes import Attributes
from jobledger.adapters.histories.pbs.listing import Listed, first
from jobledger.adapters.histories.report import Ending, Report, Standing, tell
from jobledger.adapters.histories.text import intact
from jobledger.domain.errors import BadInput
from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Dialect

HEADING = re.compile(r"Job I[dD]:\s*(\S+)\s*$")
JSON_KEY = re.compile(r'"\d+(?:\[\d*\])?(?:\.[^"\s]*)?"\s*:\s*\{')

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIME = re.compile(r"\w{3} (\w{3}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})")
#: A job that is exiting or suspended still has its nodes. One that moved waits elsewhere.
STANDINGS: dict[str, Standing] = {
    "Q": "queued", "W": "queued", "T": "queued", "M": "queued", "H": "held",
    "R": "running", "E": "running", "S": "running", "U": "running", "B": "running",
}  # fmt: skip
ENDED = ("C", "F", "X")
#: PBS Pro's substate for a finished job that was deleted.
TERMINATED = "91"


def read(listing: Iterator[Listed | Rejected], options: Options) -> Iterator[Item]:
    is_detected = False
    for listed in listing:
        if isinstance(listed, Rejected):
            yield listed
            continue
        dialect = attributes.dialect(listed.attributes)
        item: Item
        try:
            native_id = attributes.native_id(listed.name)
            is_array = native_id.endswith("[]")
            facts = [] if is_array else tell(_report(listed, options, dialect or options.dialect))
            item = Record(listed.line, native_id, facts)
        except BadInput as error:
            item = Rejected(listed.line, str(error))
        if dialect and not is_detected:
            is_detected = True
            options = options._replace(dialect=options.dialect or dialect)
            yield Detected(dialect)
        yield item


def is_stand_in(job: Attributes) -> bool:
    """Whether PBS Pro has no record of this element, and lists its array's attributes for it."""
    return job.get("comment", "").startswith("Subjob ") and "run_count" not in job


def _report(listed: Listed, options: Options, dialect: Dialect | None) -> Report:
    job = listed.attributes
    letter = first(job, "job_state")
    if letter is None or (letter not in STANDINGS and letter not in ENDED):
        raise BadInput(f"its job_state is {letter[:20]!r}" if letter else "it has no job_state")
    standing = STANDINGS.get(letter)
    is_waiting = standing in ("queued", "held")
    zone = _zone(job, options.timezone)

    def times(*names: str) -> Readings:
        return _readings(first(job, *names), zone, listed.line)

    elapsed = attributes.seconds(job.get("resources_used.walltime"))
    end = () if standing else times("comp_time", "obittime", "history_timestamp")
    start = () if is_waiting else times("start_time", "stime")
    submitted, started, last = settle(
        times("ctime"), start, end or times("mtime", "qtime"), elapsed if end else None
    )
    report = Report(
        submitted,
        polled=True,
        owner=(first(job, "euser", "Job_Owner") or "").partition("@")[0] or None,
        group=first(job, "egroup"),
        name=first(job, "Job_Name"),
        account=first(job, "Account_Name"),
        project=first(job, "project"),
        queue=first(job, "queue"),
        request=attributes.request(job),
        started=started,
        state=standing,
        status=f"job_state={letter}",
        seen=last if started is None or elapsed is None else started + elapsed,
        ended=last if end else None,
    )
    if standing is None and is_stand_in(job):
        # Its start, end and status are its array's. It may have run, or been deleted in the queue.
        report.started = None
        return report
    if not is_waiting:
        intact(job.get("exec_host", ""))
        report.allocation = attributes.allocation(job, report.request)
        report.cpu_seconds = attributes.seconds(job.get("resources_used.cput"))
        report.peak_memory = attributes.size(job.get("resources_used.mem"))
    if standing is None:
        status = first(job, "Exit_status", "exit_status")
        report.state = ending_of(job, status, dialect, bool(start or elapsed))
        report.status = f"Exit_status={status}" if status else report.status
    return report


def ending_of(
    job: Attributes, status: str | None, dialect: Dialect | None, has_started: bool
) -> Ending:
    if status is None:
        ending = exits.UNTOLD if has_started else exits.NEVER_STARTED
    else:
        ending = exits.ending(status, dialect, has_started)
    if job.get("substate") == TERMINATED and ending.kind == "failed":
        return ending._replace(kind="cancelled", message="deleted")
    return ending


def _zone(job: Attributes, given: tzinfo | None) -> tzinfo | None:
    """The given zone, unless the job's end, written both ways, proves it wrong.

    That offset does not replace a zone: the clocks may have changed since the job was submitted.
    """
    epoch, local = first(job, "history_timestamp"), first(job, "obittime", "mtime")
    if given is None or not (epoch and epoch.isdigit() and local) or local.isdigit():
        return given
    wall = _wall(local)
    offset = offset_between(wall, whole(epoch, "history_timestamp"))
    if offset is None or wall - offset in readings(wall, given):
        return given
    return timezone(timedelta(seconds=offset))


def _readings(text: str | None, zone: tzinfo | None, line: int) -> Readings:
    if not text or text == "0":
        return ()
    if text.isdigit():
        return (whole(text, "a time"),)
    wall = _wall(text)
    if zone is None:
        raise zone_needed(line)
    return readings(wall, zone)


def _wall(text: str) -> int:
    wrong = BadInput(f"{text[:40]!r} is not a time, such as Mon Jul 28 11:35:00 2014")
    found = _TIME.fullmatch(text)
    if not found:
        raise wrong
    day, hour, minute, second, year = map(int, found.groups()[1:])
    try:
        month = _MONTHS.index(found[1]) + 1
        return wall_time(datetime(year, month, day, hour, minute, second, tzinfo=UTC))
    except ValueError:
        raise wrong from None
