"""What `squeue` and `sinfo` print, when asked for these fields.

Anybody can put any text in a job's name, so each field ends with a mark that nobody can guess.
"""

import re
from collections.abc import Iterator, Sequence

from jobledger.adapters.histories.figures import size
from jobledger.adapters.histories.history import Rejected
from jobledger.adapters.histories.report import Allocation, Report, Request
from jobledger.adapters.histories.slurm import jobs, values
from jobledger.domain.errors import BadInput
from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Node

JOB_FIELDS = (
    "JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserName", "GroupName",
    "Account", "WCKey", "Partition", "State", "Reason", "exit_code", "SubmitTime", "StartTime",
    "EndTime", "TimeLimit", "tres-alloc", "NodeList", "RestartCnt", "Name",
)  # fmt: skip
NODE_FIELDS = ("NodeList", "StateLong", "CPUs", "Memory", "Gres", "Features", "Reason")

_UNSET = ("(null)", "N/A", "NONE", "n/a", "none")
#: Its times are half-way between two stories, and the next poll will have one of them.
_IN_BETWEEN = ("COMPLETING", "REQUEUED", "REQUEUE_FED", "RESIZING")
_GPUS = re.compile(r"(?:^|,)(?:gres[:/])?gpu:(?:[^:,(]+:)?([0-9]{1,6})")


def layout(fields: Sequence[str], mark: str) -> str:
    """For `--Format`. With no width, nothing is cut short."""
    return ",".join(f"{field}:{mark}" for field in fields)


def queue(text: str, mark: str) -> Iterator[tuple[Record | Rejected, bool]]:
    """Each job, and whether it has ever been requeued."""
    for number, row in enumerate(_rows(text, JOB_FIELDS, mark), 1):
        job_id, was_requeued = _job_id(row), bool(values.count(row["RestartCnt"]))
        if row["State"] in _IN_BETWEEN:
            yield Record(number, job_id, []), was_requeued
            continue
        try:
            code, signal = values.exit_code(row["exit_code"])
            found = jobs.records(number, job_id, _report(row, number), code, signal, row["Reason"])
        except BadInput as error:
            yield Rejected(number, f"job {job_id}: {error}"), False
        else:
            yield from ((record, was_requeued) for record in found)


def nodes(text: str, mark: str) -> list[Node]:
    found = {
        row["NodeList"]: Node(
            row["NodeList"], row["StateLong"], values.count(row["CPUs"]),
            size(values.amount(row["Memory"], "M")),
            sum(map(int, _GPUS.findall(row["Gres"]))) or None,
            tuple(filter(None, row["Features"].split(","))), row["Reason"] or None,
        )
        for row in _rows(text, NODE_FIELDS, mark)
    }  # fmt: skip
    return list(found.values())


def _rows(text: str, fields: Sequence[str], mark: str) -> Iterator[dict[str, str]]:
    *cells, rest = text.replace("\0", "").split(mark)
    if rest.strip() or len(cells) % len(fields):
        raise BadInput("its fields are not those that were asked for: Slurm 20.11 is needed")
    for start in range(0, len(cells), len(fields)):
        named = zip(fields, cells[start : start + len(fields)], strict=True)
        yield {
            field: cell if field == "Name" else "" if cell.strip() in _UNSET else cell.strip()
            for field, cell in named
        }


def _job_id(row: dict[str, str]) -> str:
    """As `sacct` writes it."""
    if index := row["ArrayTaskID"]:
        return f"{row['ArrayJobID']}_{index if index.isdigit() else f'[{index}]'}"
    return f"{row['HetJobID']}+{row['HetJobOffset']}" if row["HetJobID"] else row["JobID"]


def _report(row: dict[str, str], line: int) -> Report:
    submitted, started, ended = (
        next(iter(values.times(row[name], None, line)), None)
        for name in ("SubmitTime", "StartTime", "EndTime")
    )
    cpus, memory, gpus = values.trackable(row["tres-alloc"])
    return Report(
        submitted,
        polled=True,
        owner=row["UserName"] or None,
        group=row["GroupName"] or None,
        name=row["Name"] or None,
        account=row["Account"] or None,
        project=row["WCKey"].lstrip("*") or None,
        queue=row["Partition"] or None,
        request=Request(cpus, memory, gpus, values.seconds(row["TimeLimit"])),
        started=started if row["NodeList"] else None,
        allocation=Allocation(cpus, gpus, row["NodeList"] or None),
        status=row["State"],
        ended=ended,
    )
