"""What a job asks for: PBS Pro's `select` and Torque's `nodes`."""

import re
from dataclasses import dataclass
from typing import Self

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.amounts import Size
from jobledger.domain.resources.lists import split
from jobledger.domain.resources.named import Resources, add_up, format_resources, parse_resources
from jobledger.domain.resources.value import Value, parse_count

_WORD = re.compile(r"\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Chunk:
    """`count` equal sets of resources, each of which lies on one host."""

    count: int
    resources: Resources = ()

    def number(self, name: str, default: int) -> int:
        value = dict(self.resources).get(name)
        return value if isinstance(value, int) else default


@dataclass(frozen=True)
class Select(Value):
    """`2:ncpus=4:mem=8gb+1:ngpus=1`."""

    chunks: tuple[Chunk, ...]

    @classmethod
    def _read(cls, text: str) -> Self:
        chunks = []
        for chunk in split(text, "+"):
            items = split(chunk, ":")
            count = "1" if "=" in items[0] else items.pop(0)
            chunks.append(Chunk(parse_count(count, "a chunk's count", 1), parse_resources(items)))
        return cls(tuple(chunks))

    def canonical(self) -> str:
        return "+".join(
            ":".join([str(chunk.count), *format_resources(chunk.resources)])
            for chunk in self.chunks
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(self.chunks + other.chunks)

    @property
    def totals(self) -> dict[str, int | Size]:
        """The sum of what is written, by resource."""
        return add_up((chunk.count, chunk.resources) for chunk in self.chunks)

    @property
    def count(self) -> int:
        return sum(chunk.count for chunk in self.chunks)

    @property
    def cpus(self) -> int:
        """A chunk that names no `ncpus` gets one."""
        return self._sum("ncpus", 1)

    @property
    def gpus(self) -> int:
        return self._sum("ngpus", 0)

    @property
    def processes(self) -> int:
        """The lines of the node file: `mpiprocs`, or one, for each chunk."""
        return self._sum("mpiprocs", 1)

    @property
    def memory(self) -> Size | None:
        total = self.totals.get("mem")
        return total if isinstance(total, Size) else None

    def _sum(self, name: str, default: int) -> int:
        return sum(chunk.count * chunk.number(name, default) for chunk in self.chunks)


@dataclass(frozen=True)
class NodeGroup(Chunk):
    """`count` nodes, or the one named `host`."""

    host: str | None = None
    properties: tuple[str, ...] = ()


@dataclass(frozen=True)
class Nodes(Value):
    """Torque's `2:ppn=4:bigmem+node7:gpus=1`, with an optional `#excl` or `#shared`."""

    groups: tuple[NodeGroup, ...]
    sharing: str | None = None

    @classmethod
    def _read(cls, text: str) -> Self:
        text, _, sharing = text.partition("#")
        groups = []
        for group in text.split("+"):
            items = group.split(":")
            first = "1" if "=" in items[0] else items.pop(0)
            resources = parse_resources(item for item in items if "=" in item)
            properties = tuple(item for item in items if "=" not in item)
            if not all(_WORD.fullmatch(word) for word in (first, *properties)):
                raise BadInput(f"{group!r} is not a request for nodes: write, say, 2:ppn=4")
            host = None if first.isdigit() else first
            count = 1 if host else parse_count(first, "the number of nodes", 1)
            groups.append(NodeGroup(count, resources, host, properties))
            if not groups[-1].number("ppn", 1):
                raise BadInput("ppn must be 1 or more")
        return cls(tuple(groups), sharing or None)

    def canonical(self) -> str:
        return "+".join(
            ":".join([g.host or str(g.count), *format_resources(g.resources), *g.properties])
            for g in self.groups
        ) + (f"#{self.sharing}" if self.sharing else "")

    def __add__(self, other: Self) -> Self:
        return type(self)(self.groups + other.groups, self.sharing or other.sharing)

    def select(self, pmem: Size | None = None) -> Select:
        """The same request in chunks. `pmem` is the memory of each process."""
        chunks = []
        for group in self.groups:
            resources = dict(group.resources)
            resources.pop("ppn", None)
            resources["ncpus"] = resources["mpiprocs"] = ppn = group.number("ppn", 1)
            if "gpus" in resources:
                resources["ngpus"] = resources.pop("gpus")
            if pmem is not None:
                resources["mem"] = pmem * ppn
            if group.host:
                resources["host"] = group.host
            resources = dict.fromkeys(group.properties, "True") | resources
            chunks.append(Chunk(group.count, tuple(sorted(resources.items()))))
        return Select(tuple(chunks))
