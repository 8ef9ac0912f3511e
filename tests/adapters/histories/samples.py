"""Small histories in each format, and ways to read them."""

import io
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from jobledger.adapters.histories.history import Options, Rejected
from jobledger.adapters.histories.reading import read
from jobledger.domain.job.records import Record
from jobledger.domain.quantities import SECOND

BRUSSELS = ZoneInfo("Europe/Brussels")
#: 2024-06-03 10:00:00 UTC.
T = 1717408800
GIB = 1 << 30


def history(text, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return read("sample", io.BytesIO(data), Options(**options))


def items(text, **options):
    return list(history(text, **options).items)


def records(text, **options):
    return [item for item in items(text, **options) if isinstance(item, Record) and item.facts]


def rejections(text, **options):
    return [item for item in items(text, **options) if isinstance(item, Rejected)]


def story(record):
    """Each event's name, and its time in seconds after `T`."""
    return [(type(fact.data).__name__, fact.occurred_at / SECOND - T) for fact in record.facts]


def last(text, **options):
    return records(text, **options)[-1].facts[-1].data


def logged(at, kind, text="", job="7.head.example"):
    return f"{datetime.fromtimestamp(at, BRUSSELS):%m/%d/%Y %H:%M:%S};{kind};{job};{text}\n"


RAN = (
    f"user=ada group=lab account=grant jobname=fit queue=long ctime={T} qtime={T} start={T + 60} "
    "owner=ada@login exec_host=a/0-3+b/0-2,5 Resource_List.nodes=2:ppn=4:gpus=1 "
    "Resource_List.pmem=1gb Resource_List.walltime=02:00:00"
)


def ended(status, ran=RAN):
    used = "resources_used.cput=00:10:00 resources_used.mem=2048kb"
    return logged(T + 660, "E", f"{ran} end={T + 660} Exit_status={status} {used}")


ACCOUNTING = logged(T, "Q", "queue=long") + logged(T + 60, "S", RAN) + ended(0)

QSTAT = """\
Job Id: 7.head.example
    Job_Name = a-name-that-is-wr
\tapped
    Job_Owner = ada@login
    resources_used.cput = 00:20:00
    resources_used.walltime = 00:10:00
    job_state = R
    queue = long
    ctime = Mon Jun  3 10:00:00 2024
    exec_host = a/0*4
    exec_vnode = (a:ncpus=4:ngpus=1)
    mtime = Mon Jun  3 10:01:00 2024
    Resource_List.select = 1:ncpus=4:mem=2gb:ngpus=1
    stime = Mon Jun  3 10:01:00 2024
    Variable_List = TOKEN=hunter2,
\tF=() {
    job_state = C
}

Job Id: 8.head.example
    job_state = H
    ctime = Mon Jun  3 10:00:00 2024
    mtime = Mon Jun  3 10:05:00 2024
"""


def qstat_json(count=1, **changes):
    job = {
        "Job_Name": "fit",
        "Job_Owner": "ada@login",
        "job_state": "F",
        "ctime": "Mon Jun  3 10:00:00 2024",
        "stime": "Mon Jun  3 10:01:00 2024",
        "obittime": "Mon Jun  3 10:11:00 2024",
        "Resource_List": {"ncpus": 8, "select": 2},
        "Variable_List": {"TOKEN": "hunter2"},
        "Exit_status": -29,
    } | changes
    jobs = {f"{number}.head": job for number in range(1, count + 1)}
    return json.dumps({"timestamp": T, "pbs_version": "23.06", "Jobs": jobs}, indent=4)


PBSNODES = """\
a
     state = free
     np = 20
     properties = fast,big
     status = opsys=linux,physmem=1048576kb,ncpus=20
     gpus = 2

b
     Mom = b.example
     state = offline
     resources_available.mem = 2gb
     resources_available.ncpus = 8
     comment = new disk
"""

_ROW = {
    "JobID": "7",
    "JobName": "fit",
    "User": "ada",
    "State": "COMPLETED",
    "ExitCode": "0:0",
    "Submit": "2024-06-03T10:00:00",
    "Start": "2024-06-03T10:01:00",
    "End": "2024-06-03T10:11:00",
    "Elapsed": "00:10:00",
    "Timelimit": "1-00:00:00",
    "ReqTRES": "cpu=3,mem=2G",
    "AllocTRES": "cpu=4,gres/gpu:a100=2,gres/gpu=2",
    "NodeList": "n[1-2]",
    "TotalCPU": "00:00:00",
    "MaxRSS": "",
}
HEADER = "|".join(_ROW) + "\n"


def row(**changes):
    return "|".join((_ROW | changes).values()) + "\n"


SACCT = HEADER + row() + row(JobID="7.batch", TotalCPU="01:30.500", MaxRSS="1.50M")


def sacct_json(*jobs):
    job = {
        "job_id": 7,
        "name": "fit",
        "user": "ada",
        "nodes": "n[1-2]",
        "state": {"current": "COMPLETED"},
        "exit_code": {"return_code": 0},
        "submit_line": "sbatch --export=TOKEN=hunter2",
        "time": {"submission": T, "start": T + 60, "end": T + 660, "limit": 1440},
        "tres": {
            "requested": [{"type": "cpu", "count": 3}, {"type": "mem", "count": 2048}],
            "allocated": [{"type": "cpu", "count": 4}, {"type": "gres", "name": "gpu", "count": 2}],
        },
        "steps": [
            {
                "time": {"total": {"seconds": 90, "microseconds": 500000}},
                "tres": {"requested": {"max": [{"type": "mem", "count": 3 << 19}]}},
            }
        ],
    }
    return json.dumps({"meta": {}, "jobs": [job | changes for changes in jobs or [{}]]}, indent=2)


SWF = f"; Version: 2.2\n; UnixStartTime: {T}\n1 0 60 600 4 100 1024 8 3600 -1 1 3 2 -1 1 -1 -1 -1\n"

IN_UTC = {"timezone": UTC}
EVERY_FORMAT = {
    "accounting": ("pbs-accounting", ACCOUNTING),
    "qstat": ("qstat", QSTAT),
    "qstat-json": ("qstat", qstat_json(2)),
    "pbsnodes": ("pbsnodes", PBSNODES),
    "sacct": ("sacct", SACCT),
    "sacct-json": ("sacct", sacct_json({}, {"job_id": 8})),
    "swf": ("swf", SWF),
}
