"""What a site or a worker has to offer, and how many jobs fit in it."""

import re
from typing import Self

from msgspec import Struct

from jobledger.domain.job.state import Needs
from jobledger.domain.quantities import format_size

#: What limits call the things that every job has.
BUILT_IN = ("ncpus", "mem", "ngpus", "walltime")


def resource_name_problem(name: str) -> str | None:
    """What is wrong with the name of a site's own resource, such as a licence."""
    if name in (*BUILT_IN, "cpus", "memory", "gpus"):
        return f"{name} is not a custom resource: use cpus, memory, gpus or walltime"
    if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
        return f"{name!r} cannot name a resource: use a letter, then letters, digits, _ and -"
    return None


class Resources(Struct, frozen=True, gc=False):
    cpus: int
    #: Bytes.
    memory: int
    gpus: int

    def room_for(self, needs: Needs) -> int:
        """How many such jobs fit."""
        count = self.cpus // needs.cpus if needs.cpus > 1 else self.cpus
        if needs.memory and (fit := self.memory // needs.memory) < count:
            count = fit
        if needs.gpus and (fit := self.gpus // needs.gpus) < count:
            count = fit
        return count if count > 0 else 0

    def less(self, needs: Needs, count: int = 1) -> Self:
        return type(self)(
            self.cpus - (needs.cpus if needs.cpus > 1 else 1) * count,
            self.memory - (needs.memory or 0) * count,
            self.gpus - needs.gpus * count,
        )

    def shortfall(self, needs: Needs) -> str | None:
        """What such a job lacks here, in words."""
        if needs.cpus > self.cpus:
            return f"it needs {needs.cpus} CPUs, of {self.cpus}"
        if needs.memory and needs.memory > self.memory:
            return f"it needs {format_size(needs.memory)} of memory, of {format_size(self.memory)}"
        if needs.gpus > self.gpus:
            return f"it needs {needs.gpus} GPUs, of {self.gpus}"
        return None
