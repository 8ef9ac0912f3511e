"""`sacct --parsable` and `--parsable2`: a row for each job, followed by one for each step."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

from msgspec import Struct

from jobledger.adapters.histories.figures import span
from jobledger.adapters.histories.history import Item, Options, Rejected
from jobledger.adapters.histories.local_time import settle
from jobledger.adapters.histories.report import Allocation, Report, Request
from jobledger.adapters.histories.slurm import jobs, values
from jobledger.adapters.histories.text import Line, Unterminated, Unusable, intact
from jobledger.domain.errors import BadInput
from jobledger.domain.job.records import Record

FIELDS = (
    "JobID,User,Group,Account,WCKey,Partition,State,Reason,ExitCode,Submit,Start,End,Elapsed,"
    "Timelimit,ReqTRES,AllocTRES,NodeList,TotalCPU,MaxRSS,JobName"
)
REMEDY = f"run `sacct --allusers --duplicates --parsable2 --format {FIELDS}`"

_HEADER = re.compile(r"(?:[\w ]*\|)*? *JobID(?:Raw)? *(?:\|[\w ]*)*", re.IGNORECASE)
_HEADERLESS = re.compile(r"[0-9][^|\s]*\|.*\||.*\|(?:COMPLETED|FAILED|CANCELLED|RUNNING|PENDING)\b")
#: Columns that may hold the separator, the likeliest first.
_FREE_TEXT = ("jobname", "submitline", "comment", "constraints", "admincomment", "workdir")
_CHECKED = {
    "jobid": re.compile(r"[0-9].*"),
    "state": re.compile(r"[A-Z_]+( by .*)?"),
    "exitcode": re.compile(r"([0-9]+:[0-9]+)?"),
    **dict.fromkeys(("submit", "start", "end"), re.compile(r"[0-9]{4}.*|Unknown|None|")),
}
#: A time or a span that is cut short can still be read, as another one.
_WHOLE = {
    **dict.fromkeys(("submit", "start", "end"), re.compile(r"[0-9]{10}|.{19,}|Unknown|None|N/A")),
    **dict.fromkeys(("elapsed", "timelimit"), re.compile(r".*\d\d:\d\d:\d\d|[A-Za-z_]+")),
}


class _Row(dict[str, str]):
    def __missing__(self, column: str) -> str:
        return ""

    @property
    def job_id(self) -> str:
        return self["jobid"] or self["jobidraw"]


class _Job(Struct):
    """A job's row, with what its steps have added."""

    line: int
    row: _Row
    steps_cpu: float = 0
    peak_memory: int = 0


def opens(line: str, options: Options) -> bool:
    return "|" in line and bool(
        options.columns or _HEADER.fullmatch(line) or _HEADERLESS.match(line)
    )


def read(lines: Iterator[Line], options: Options) -> Iterator[Item]:
    columns: Sequence[str] = ()
    job = None
    steps: list[Item] = []
    for number, line in lines:
        if "|" in line and _HEADER.fullmatch(line):
            columns = _columns(number, line.split("|"))
            continue
        # A title may come before the header.
        if not columns and "|" in line and (options.columns or _HEADERLESS.match(line)):
            columns = _given_columns(number, line, options)
        try:
            row = _row(intact(line), columns)
            if type(line) is Unterminated and _is_torn(row, columns[-1]):
                raise BadInput("it is cut short: import the file again once it is whole")
        except BadInput as error:
            steps.append(Rejected(number, str(error)))
        else:
            job_id, is_step, _ = row.job_id.partition(".")
            if is_step and "[" not in job_id:
                if job and job.row.job_id == job_id:
                    job.steps_cpu += values.seconds(row["totalcpu"]) or 0
                    job.peak_memory = max(job.peak_memory, values.amount(row["maxrss"]) or 0)
                steps.append(Record(number, job_id, []))
            else:
                yield from _records(job, options.timezone)
                yield from steps
                job, steps = _Job(number, row), []
        if len(steps) > jobs.LARGEST_RANGE:
            yield from steps
            steps = []
    yield from _records(job, options.timezone)
    yield from steps


def _columns(line: int, names: Sequence[str]) -> list[str]:
    columns = [name.partition("%")[0].strip().lower() for name in names]
    for needed in (("JobID", "JobIDRaw"), ("State",), ("Submit", "Start", "End")):
        if not any(name.lower() in columns for name in needed):
            raise Unusable(line, f"there is no {' or '.join(needed)} column: {REMEDY}")
    return columns if columns[-1] else columns[:-1]


def _given_columns(number: int, line: str, options: Options) -> list[str]:
    if not options.columns:
        raise Unusable(
            number,
            "this `sacct` output has no header: name its fields with --columns, in the order "
            "of sacct's --format, such as --columns JobID,User,State,Submit,Start,End",
        )
    return _columns(number, options.columns)


def _row(line: str, columns: Sequence[str]) -> _Row:
    if not columns:
        raise BadInput("it comes before the first row")
    cells = line.split("|")
    make = _trimmed if " |" in line or "| " in line or line[-1:].isspace() else _Row
    if len(cells) == len(columns):
        return make(zip(columns, cells, strict=True))
    for fitted in _fittings(cells, columns):
        if _is_aligned(row := make(zip(columns, fitted, strict=True))):
            return row
    raise BadInput(f"its fields do not fit the {len(columns)} columns: it has {len(cells)}")


def _trimmed(cells: Iterable[tuple[str, str]]) -> _Row:
    """Free text can really have blanks around it. If other cells do, the row was padded."""
    row = _Row(cells)
    if any(cell != cell.strip() for name, cell in row.items() if name not in _FREE_TEXT):
        return _Row((name, cell.strip()) for name, cell in row.items())
    return row


def _fittings(cells: list[str], columns: Sequence[str]) -> Iterator[list[str]]:
    """The ways to read too many cells as one for each column."""
    # `--parsable` ends each row with a separator, but an empty last cell looks the same.
    for kept in [cells] if cells[-1] else [cells[:-1], cells]:
        extra = len(kept) - len(columns)
        if extra == 0:
            yield kept
        for at in (columns.index(name) for name in _FREE_TEXT if name in columns and extra > 0):
            yield [*kept[:at], "|".join(kept[at : at + extra + 1]), *kept[at + extra + 1 :]]


def _is_torn(row: _Row, last: str) -> bool:
    return last in _WHOLE and not _WHOLE[last].fullmatch(row[last])


def _is_aligned(row: _Row) -> bool:
    return all(form.fullmatch(row[name]) for name, form in _CHECKED.items() if name in row)


def _records(job: _Job | None, zone: tzinfo | None) -> Sequence[Item]:
    if job is None:
        return ()
    row = job.row
    code, _, signal = row["exitcode"].partition(":")
    try:
        report = _report(job, zone)
        return jobs.records(
            job.line, row.job_id, report, values.count(code), values.count(signal), row["reason"]
        )
    except BadInput as error:
        return [Rejected(job.line, str(error))]


def _report(job: _Job, zone: tzinfo | None) -> Report:
    row = job.row
    elapsed = (
        values.seconds(row["elapsed"]) if "elapsed" in row else values.count(row["elapsedraw"])
    )
    if elapsed is not None:
        elapsed += values.seconds(row["suspended"]) or 0
    submit, start, end = (
        values.times(row[name], zone, job.line) for name in ("submit", "start", "end")
    )
    submitted, started, ended = settle(submit, start, end, elapsed)
    given = values.trackable(row["alloctres"])
    cpus = given.cpus or values.count(row["alloccpus"] or row["ncpus"])
    return Report(
        submitted,
        owner=row["user"] or row["uid"] or None,
        group=row["group"] or row["gid"] or None,
        name=row["jobname"] or None,
        account=row["account"] or None,
        project=row["wckey"].lstrip("*") or None,
        queue=row["partition"] or None,
        request=_request(row),
        started=ended - elapsed if "start" not in row and ended and elapsed else started,
        allocation=Allocation(cpus, given.gpus, row["nodelist"] or None),
        status=row["state"],
        seen=started + elapsed if started and elapsed else None,
        ended=ended,
        # Without its steps, as under `--allocations`, a job's CPU time is printed as zero.
        cpu_seconds=values.seconds(row["totalcpu"]) or job.steps_cpu or None,
        peak_memory=job.peak_memory or values.amount(row["maxrss"]) or None,
    )


def _request(row: _Row) -> Request:
    asked = values.trackable(row["reqtres"])
    cpus = asked.cpus or values.count(row["reqcpus"]) or None
    memory = asked.memory or values.requested_memory(
        row["reqmem"],
        cpus or values.count(row["ncpus"] or row["alloccpus"]),
        values.count(row["reqnodes"]) or values.count(row["nnodes"]),
    )
    minutes = values.count(row["timelimitraw"])
    walltime = span(minutes * 60) if minutes else values.seconds(row["timelimit"])
    return Request(cpus, memory, asked.gpus, walltime)
