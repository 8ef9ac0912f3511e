"""How a job's CPUs, memory and GPUs are laid over nodes: `select`, or Torque's `nodes`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from jobledger.adapters.executors.batch.pbs.asking import Asked
from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.adapters.executors.local.dialects.script import Layout, layout
from jobledger.domain.errors import BadInput
from jobledger.domain.resources.amounts import Size
from jobledger.domain.resources.named import Amount
from jobledger.domain.resources.select import Chunk, NodeGroup, Nodes, Select

_Resources = dict[str, Amount | str]
#: What follows from a job's totals. The rest of a chunk says what kind of node it needs.
_COUNTED = ("ncpus", "ngpus", "mpiprocs", "ompthreads", "mem")
_TORQUES_NAMES = {"ncpus": "ppn", "ngpus": "gpus"}


def select(request: Request, asked: Asked, memory: Size | None) -> Select:
    """The chunks as written, if they still add up to the job. Otherwise even ones of that kind."""
    kind, own = _kind(asked.kinds), asked.shape
    if own and _fits(own, request):
        chunks = [(each.count, kind | dict(each.resources)) for each in _chunks(own)]
    else:
        kind |= _kind([own] if own else [])
        chunks = [(count, kind | each) for count, each in _even(request, asked)]
    found = _built(chunks)
    return spread(found, "mem", memory) if memory and found.memory != memory else found


def spread(chunks: Select, name: str, total: Size) -> Select:
    """With a size shared out by CPUs. PBS counts in kilobytes, so a share is rounded up to one."""
    weights = [each.number("ncpus", 1) if chunks.cpus else 1 for each in chunks.chunks]
    whole = chunks.cpus or chunks.count
    shares = (-(-total.bytes * weight // (whole * 1024)) * 1024 for weight in weights)
    return _built(
        [
            (each.count, dict(each.resources) | {name: Size(share)})
            for each, share in zip(chunks.chunks, shares, strict=True)
        ]
    )


def on_each(chunks: Select, resources: _Resources) -> Select:
    return _built([(each.count, resources | dict(each.resources)) for each in chunks.chunks])


def nodes(request: Request, asked: Asked) -> str:
    """Torque asks for memory apart. A script's own `nodes` is passed on as it is, if it fits."""
    own = asked.shape
    if isinstance(own, Nodes) and _fits(own, request):
        more = _group(Chunk(1, tuple(_kind(asked.kinds).items()))).properties
        kept = (replace(each, properties=(*more, *each.properties)) for each in own.groups)
        return _written(Nodes(tuple(kept), own.sharing))
    groups = tuple(map(_group, select(request, asked, None).chunks))
    return _written(Nodes(groups, own.sharing if isinstance(own, Nodes) else None))


def is_scattered(request: Request, asked: Asked) -> bool:
    """Whether the script counted nodes. PBS Pro may put several chunks on one, unless told."""
    if isinstance(asked.shape, Nodes):
        return True
    return bool(request.script and request.script.dialect != "pbs")


def is_anywhere(request: Request, asked: Asked) -> bool:
    """Whether it asks, as Torque's `procs` does, for CPUs on however many nodes it takes."""
    return "procs" in asked.resources and _layout(request).nodes == 1 and not request.gpus


def _chunks(written: Select | Nodes) -> tuple[Chunk, ...]:
    return (written.select() if isinstance(written, Nodes) else written).chunks


def _fits(written: Select | Nodes, request: Request) -> bool:
    whole = Select(_chunks(written))
    return (whole.cpus, whole.gpus) == (request.cpus, request.gpus)


def _kind(written: Sequence[Select | Nodes]) -> _Resources:
    items = (item for each in written for item in _chunks(each)[0].resources)
    return {name: value for name, value in items if name not in _COUNTED}


def _layout(request: Request) -> Layout:
    return layout(request.script, request.cpus) if request.script else Layout(1, 1, None)


def _even(request: Request, asked: Asked) -> list[tuple[int, _Resources]]:
    if is_anywhere(request, asked):
        return [(request.cpus, {"ncpus": 1, "mpiprocs": 1})]
    count, tasks, threads = _layout(request)

    def shares(node: int) -> tuple[int, ...]:
        totals = request.cpus, request.gpus, tasks
        return tuple(total // count + (node < total % count) for total in totals)

    chunks = []
    for (cpus, gpus, processes), alike in groupby(map(shares, range(count))):
        each: _Resources = {"ncpus": cpus}
        if gpus:
            each["ngpus"] = gpus
        if tasks > 1:
            each["mpiprocs"] = processes
        if threads and threads != cpus:
            each["ompthreads"] = threads
        chunks.append((sum(1 for _ in alike), each))
    return chunks


def _built(chunks: Sequence[tuple[int, _Resources]]) -> Select:
    return Select(tuple(Chunk(count, tuple(sorted(each.items()))) for count, each in chunks))


def _group(chunk: Chunk) -> NodeGroup:
    given = {"ncpus": 1} | dict(chunk.resources)
    host = given.pop("host", None)
    counts = [(to, given[name]) for name, to in _TORQUES_NAMES.items() if given.get(name)]
    rest = {name: value for name, value in given.items() if name not in _COUNTED}
    for name, value in rest.items():
        if str(value).lower() != "true":
            raise BadInput(
                f"Torque cannot ask for nodes with {name}={value}: "
                "write -l nodes= with a property of the nodes in its place"
            )
    return NodeGroup(chunk.count, tuple(counts), str(host) if host else None, tuple(rest))


def _written(asked: Nodes) -> str:
    """With `ppn` first, as in Torque's manual: a GPU's mode is read as following `gpus`."""
    groups = (
        replace(each, resources=tuple(sorted(each.resources, key=lambda item: item[0] != "ppn")))
        for each in asked.groups
    )
    return Nodes(tuple(groups), asked.sharing).canonical()
