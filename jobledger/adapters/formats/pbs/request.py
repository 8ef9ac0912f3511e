"""Add up what `-l` and `-L` ask for."""

from typing import TypeVar

from jobledger.adapters.formats.placeholders import refuse_placeholder
from jobledger.adapters.formats.platforms import split_platform
from jobledger.adapters.formats.scripts.draft import MAX_COUNT, Draft
from jobledger.adapters.formats.scripts.options import Option
from jobledger.domain.errors import BadInput
from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.named import STANDARD, parse_resource
from jobledger.domain.resources.select import Chunk, Nodes, Select
from jobledger.domain.resources.value import parse_count

T = TypeVar("T")

_SYNONYMS = {"gpus": "ngpus", "mppwidth": "procs"}
_COUNTED = {"ncpus", "ngpus", "mpiprocs", "ompthreads", "mem"}
_JOB_WIDE = _COUNTED | {"procs", "pmem", "walltime", "arch"}
_LEAST_LIKELY_MEMORY = Size.parse("1mb")


def _platform(arches: set[object]) -> dict[str, str]:
    """PBS Pro's `arch` is by default a system, such as linux, and Torque's is often a CPU's."""
    arch, *others = arches
    if others or not isinstance(arch, str):
        return {}
    found, rest = split_platform(arch)
    return {} if rest else found


class Request:
    """Where a resource is asked for twice, the last request holds."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._asked: dict[str, tuple[Option, object]] = {}

    @property
    def names(self) -> set[str]:
        return set(self._asked)

    def add(self, option: Option, name: str, text: str) -> None:
        name = _SYNONYMS.get(name, name)
        value: object
        if name in ("select", "nodes"):
            refuse_placeholder(text)
            if self.names & {"select", "nodes"} - {name}:
                raise BadInput("select and nodes ask for the same thing: keep one of them")
            value = Select.parse(text) if name == "select" else Nodes.parse(text)
        elif name in STANDARD:
            refuse_placeholder(text)
            value = parse_resource(name, text)
        if name not in _JOB_WIDE | {"select", "nodes"}:
            self._draft.keep(option)
            return
        if isinstance(value, Duration) and not 0 < value.seconds <= MAX_COUNT:
            raise BadInput("no job can run for that time: write how long it needs, such as 1:00:00")
        self._asked[name] = option, value

    def add_tasks(self, option: Option) -> None:
        """Torque's `-L tasks=2:lprocs=4:memory=8gb`. Each `-L` adds to the others."""
        fields = dict(item.partition("=")[::2] for item in self._draft.text(option).split(":"))
        count = parse_count(fields.get("tasks", ""), "tasks", 1)
        names = {"gpus": "ngpus", "memory": "mem", "lprocs": "ncpus"}
        resources = ((to, parse_resource(to, fields[k])) for k, to in names.items() if k in fields)
        before = self._get("-L", Select) or Select(())
        self._asked["-L"] = option, before + Select((Chunk(count, tuple(sorted(resources))),))
        if fields.keys() - {"tasks", *names}:
            self._draft.keep(option)

    def settle(self) -> None:
        """Write the totals into the draft."""
        select = self._chunks()
        procs, ncpus = self._get("procs", int) or 0, self._get("ncpus", int) or 0
        if select:
            cpus, tasks = max(select.cpus, procs, ncpus), max(select.processes, procs)
            first = select.chunks[0]
            threads = first.number("ompthreads", first.number("ncpus", ncpus))
        else:
            cpus, tasks = max(procs, ncpus), procs or self._get("mpiprocs", int) or 1
            threads = self._get("ompthreads", int) or ncpus
        cpus = max(cpus, 1)
        memory = self._memory(select, cpus)
        self._draft.allocate(
            cpus,
            memory.bytes if memory else None,
            max(select.gpus if select else 0, self._get("ngpus", int) or 0),
            nodes=select.count if select else 1,
            tasks=max(tasks, 1),
            cpus_per_task=threads or None,
        )
        if walltime := self._get("walltime", Duration):
            self._draft.spec["walltime"] = walltime.seconds
        if arch := self._get("arch", str):
            if found := _platform({arch}):
                self._draft.spec |= found
            else:
                self._draft.keep(self._asked["arch"][0])

    def _chunks(self) -> Select | None:
        nodes = self._get("nodes", Nodes)
        select = nodes.select() if nodes else self._get("select", Select)
        if not select:
            return self._get("-L", Select)
        named = {name for chunk in select.chunks for name, _ in chunk.resources}
        if found := _platform({dict(chunk.resources).get("arch") for chunk in select.chunks}):
            self._draft.spec |= found
            named.remove("arch")
        if named - _COUNTED or (nodes and nodes.sharing):
            self._draft.keep(self._asked["nodes" if nodes else "select"][0])
        if "-L" in self._asked:
            with self._draft.reading(self._asked["-L"][0]):
                raise BadInput("-L cannot go with -l nodes or -l select: keep one of them")
        return select

    def _memory(self, select: Select | None, cpus: int) -> Size | None:
        pmem = self._get("pmem", Size)
        candidates = {
            next((n for n in ("select", "nodes", "-L") if n in self._asked), ""): select
            and select.memory,
            "mem": self._get("mem", Size),
            "pmem": pmem and pmem * cpus,
        }
        given = [(self._asked[name][0], size) for name, size in candidates.items() if size]
        if not given:
            return None
        (option, memory), *others = given
        for other, _ in others:
            self._draft.keep(other)
        if memory < _LEAST_LIKELY_MEMORY:
            self._draft.warn(option, f"that is {memory.bytes:,} bytes in all: is mb or gb missing?")
        return memory

    def _get(self, name: str, kind: type[T]) -> T | None:
        _, value = self._asked.get(name, (None, None))
        return value if isinstance(value, kind) else None
