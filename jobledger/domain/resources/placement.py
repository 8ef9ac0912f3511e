"""Where a job ran: `exec_vnode` and `exec_host`."""

import re
from dataclasses import dataclass
from typing import Self

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.amounts import Size
from jobledger.domain.resources.lists import split
from jobledger.domain.resources.named import Resources, add_up, format_resources, parse_resources
from jobledger.domain.resources.value import Value

_VNODE = re.compile(r"[^\s:+()=]+")
_RANGE = r"[0-9]{1,9}(?:-[0-9]{1,9})?"
_HOST = re.compile(rf"([^\s/+*]+)/({_RANGE}(?:,{_RANGE})*+)(?:\*([0-9]{{1,9}}))?")


@dataclass(frozen=True)
class Vnode:
    name: str
    resources: Resources = ()


@dataclass(frozen=True)
class ExecVnode(Value):
    """`(a:ncpus=2+b:mem=1gb)+(c:ncpus=1)`: the vnodes that supply each chunk."""

    chunks: tuple[tuple[Vnode, ...], ...]

    @classmethod
    def _read(cls, text: str) -> Self:
        wrong = BadInput(f"{text!r} is not an exec_vnode: write (a:ncpus=2+b:mem=1gb)+(c:ncpus=1)")
        chunks: list[list[Vnode]] = []
        inside = False
        for part in split(text, "+"):
            opens, closes = part.startswith("("), part.endswith(")")
            name, *items = split(part.removeprefix("(").removesuffix(")"), ":")
            if (opens and inside) or (closes and not (opens or inside)):
                raise wrong
            if not _VNODE.fullmatch(name):
                raise wrong
            if not inside:
                chunks.append([])
            chunks[-1].append(Vnode(name, parse_resources(items)))
            inside = (inside or opens) and not closes
        if inside:
            raise wrong
        return cls(tuple(map(tuple, chunks)))

    def canonical(self) -> str:
        return "+".join(
            "(" + "+".join(":".join([v.name, *format_resources(v.resources)]) for v in chunk) + ")"
            for chunk in self.chunks
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(self.chunks + other.chunks)

    @property
    def vnodes(self) -> tuple[str, ...]:
        """Each name once, in order."""
        return tuple(dict.fromkeys(vnode.name for chunk in self.chunks for vnode in chunk))

    @property
    def totals(self) -> dict[str, int | Size]:
        return add_up((1, vnode.resources) for chunk in self.chunks for vnode in chunk)


@dataclass(frozen=True)
class HostSlots:
    host: str
    #: (first, last), with `last` included.
    slots: tuple[tuple[int, int], ...]
    cpus_per_slot: int = 1

    @property
    def cpus(self) -> int:
        return self.cpus_per_slot * sum(last - first + 1 for first, last in self.slots)

    def __str__(self) -> str:
        slots = ",".join(str(a) if a == b else f"{a}-{b}" for a, b in self.slots)
        times = "" if self.cpus_per_slot == 1 else f"*{self.cpus_per_slot}"
        return f"{self.host}/{slots}{times}"


@dataclass(frozen=True)
class ExecHost(Value):
    """`a/0*2+b/1`, or Torque's `a/0-3,5`."""

    entries: tuple[HostSlots, ...]

    @classmethod
    def _read(cls, text: str) -> Self:
        entries = []
        for part in text.split("+"):
            found = _HOST.fullmatch(part)
            if not found:
                raise BadInput(f"{part!r} is not an exec_host: write a/0*2+b/1 or a/0-3,5")
            ends = (slot.split("-") for slot in found[2].split(","))
            slots = tuple((int(pair[0]), int(pair[-1])) for pair in ends)
            if any(last < first for first, last in slots):
                raise BadInput(f"{part!r} has an empty range: count upwards")
            entries.append(HostSlots(found[1], slots, int(found[3] or 1)))
        return cls(tuple(entries))

    def canonical(self) -> str:
        return "+".join(map(str, self.entries))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.entries + other.entries)

    @property
    def hosts(self) -> tuple[str, ...]:
        """Each name once, in order."""
        return tuple(dict.fromkeys(entry.host for entry in self.entries))

    @property
    def cpus(self) -> int:
        return sum(entry.cpus for entry in self.entries)
