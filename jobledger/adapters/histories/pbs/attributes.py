"""The attributes of a job that accounting logs and `qstat` share.

A resource that cannot be read is left unknown, since the job is worth more than the figure.
"""

import re
from contextlib import suppress
from functools import lru_cache

from jobledger.adapters.histories import figures
from jobledger.adapters.histories.report import Allocation, Request
from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import parse_size
from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.placement import ExecHost, ExecVnode
from jobledger.domain.resources.select import Nodes, Select
from jobledger.domain.site.events import Dialect

Attributes = dict[str, str]

#: `123-4` is an array element in early Torque. Some sites' server names are not host names.
#: Torque has been seen to log a job under 16 hexadecimal digits.
_JOB_ID = re.compile(r"([0-9a-f]{16}|[0-9]{1,18}(?:\[[0-9]{0,9}\]|-[0-9]{1,9})?)(?:[.@]|$)")
_REQUESTED = (
    *(f"Resource_List.{name}" for name in ("select", "nodes", "ncpus", "procs", "mem", "pmem")),
    *(f"Resource_List.{name}" for name in ("ngpus", "gpus", "walltime")),
    "Resource_Request_2.0",
)
_SIGNS: tuple[tuple[str, Dialect], ...] = (
    ("owner", "torque"),
    ("exec_vnode", "pbspro"),
    ("run_count", "pbspro"),
    ("start_count", "torque"),
    ("total_execution_slots", "torque"),
    ("fault_tolerant", "torque"),
    ("exit_status", "torque"),
    ("Resource_List.select", "pbspro"),
    ("project", "pbspro"),
    ("Resource_List.neednodes", "torque"),
)

#: The names that are read here and have capitals.
_CAPITALISED = {
    name.lower(): name
    for name in (
        *("Account_Name", "Exit_status", "Hold_Types", "Job_Name", "Job_Owner", "Resource_List"),
        *("Resource_Request_2", "Submit_arguments", "Variable_List"),
    )
}


@lru_cache(maxsize=4096)
def spelt(name: str) -> str:
    """An attribute's name in PBS's own letter case, whatever an editor has made of it."""
    if name == "exit_status":
        return name  # Torque's `qstat` writes it so, and is known by that.
    head, dot, rest = name.lower().partition(".")
    return _CAPITALISED.get(head, head) + dot + rest


@lru_cache(maxsize=256)
def _are_spelt(names: tuple[str, ...]) -> bool:
    return all(spelt(name) == name for name in names)


def respelt(job: Attributes) -> Attributes:
    return job if _are_spelt(tuple(job)) else {spelt(name): value for name, value in job.items()}


def native_id(job_id: str) -> str:
    found = _JOB_ID.match(job_id)
    if not found:
        raise BadInput(f"{job_id[:60]!r} is not a job id")
    return found[1]


def dialect(job: Attributes) -> Dialect | None:
    for name, shown in _SIGNS:
        if name in job:
            return shown
    return None


@lru_cache(maxsize=4096)
def size(text: str | None) -> int | None:
    if not text:
        return None
    if text.endswith("kb") and text[:-2].isdecimal() and len(text) < 18:
        # Memory used differs in every record, so the cache cannot spare it the general parser.
        return int(text[:-2]) << 10
    with suppress(BadInput):
        return figures.size(Size.parse(text).bytes)
    with suppress(BadInput):
        return figures.size(parse_size(text))
    return None


@lru_cache(maxsize=4096)
def seconds(text: str | None) -> float | None:
    if not text:
        return None
    try:
        return figures.span(int(text) if text.isdecimal() else Duration.parse(text).seconds)
    except ValueError:
        return None


def count(text: str | None) -> int | None:
    digits = text and text.strip().removesuffix(".0")
    return (
        figures.count(int(digits)) if digits and digits.isdecimal() and len(digits) < 12 else None
    )


def request(job: Attributes) -> Request:
    return _request(*map(job.get, _REQUESTED))


@lru_cache(maxsize=4096)
def _request(*texts: str | None) -> Request:
    select, nodes, ncpus, procs, mem, pmem, ngpus, gpus, walltime, tasks = texts
    shape = _tasks(tasks) if tasks else _chunks(select, nodes)
    # PBS Pro sums `ncpus` with the queue's defaults. In Torque it may be a default beside `nodes`.
    cpus = (count(ncpus) or shape.cpus) if select else (shape.cpus or count(procs) or count(ncpus))
    memory = size(mem) or shape.memory
    if memory is None and (each := size(pmem)):
        memory = each * (cpus or 1)
    return Request(
        figures.count(cpus),
        figures.size(memory),
        figures.count(count(ngpus) or shape.gpus or count(gpus) or None),
        seconds(walltime),
    )


@lru_cache(maxsize=1024)
def _chunks(select: str | None, nodes: str | None) -> Request:
    try:
        chunks = Select.parse(select) if select else Nodes.parse(nodes).select() if nodes else None
    except BadInput:
        chunks = None
    if chunks is None:
        return Request()
    return Request(chunks.cpus, chunks.memory.bytes if chunks.memory else None, chunks.gpus)


def _tasks(text: str) -> Request:
    """Torque's `-L tasks=2:lprocs=4:memory=8gb`, whose figures are for each task."""
    cpus = memory = gpus = 0
    for part in text.split("-L")[1:]:
        each = dict(item.partition("=")[::2] for item in part.strip().split(":"))
        tasks = count(each.get("tasks")) or 1
        cpus += tasks * (count(each.get("lprocs")) or 1)
        memory += tasks * (size(each.get("memory")) or 0)
        gpus += tasks * (count(each.get("gpus")) or 0)
    return Request(cpus or None, memory or None, gpus)


def allocation(job: Attributes, asked: Request) -> Allocation:
    """PBS gives what was asked for, so the request stands in where the placement is silent."""
    hosts: dict[str, None] = {}
    cpus = gpus = 0
    if exec_host := job.get("exec_host"):
        for host, slots in map(_host, exec_host.split("+")):
            hosts[host] = None
            cpus += slots
    if exec_vnode := job.get("exec_vnode"):
        vnode_cpus, gpus = map(sum, zip(*map(_vnode, exec_vnode.split("+")), strict=True))
        cpus = vnode_cpus or cpus
    return Allocation(
        figures.count(cpus or asked.cpus),
        figures.count(gpus or asked.gpus),
        ",".join(hosts) or None,
    )


# Placements seldom repeat, but their parts do.
@lru_cache(maxsize=32768)
def _host(part: str) -> tuple[str, int]:
    try:
        return part.partition("/")[0], ExecHost.parse(part).cpus
    except BadInput:
        return part.partition("/")[0], 0


def _vnode(part: str) -> tuple[int, int]:
    return _vnode_resources(part.rstrip(")").partition(":")[2])


@lru_cache(maxsize=4096)
def _vnode_resources(text: str) -> tuple[int, int]:
    try:
        totals = ExecVnode.parse(f"vnode:{text}").totals
    except BadInput:
        return 0, 0
    cpus, gpus = totals.get("ncpus"), totals.get("ngpus")
    return cpus if isinstance(cpus, int) else 0, gpus if isinstance(gpus, int) else 0
