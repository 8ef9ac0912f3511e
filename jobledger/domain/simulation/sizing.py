"""How large each site's pool is, from the best that is known of it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from jobledger.domain.capacity import Resources
from jobledger.domain.simulation.workload import Workload
from jobledger.domain.site.state import Site

Basis = Literal["declared", "nodes", "workers", "peak use", "unbounded"]
_UNBOUNDED = 1 << 62


class Shift(Struct, frozen=True):
    """A worker's time at a site."""

    site: str
    capacity: Resources
    joined_at: int
    left_at: int | None


class Size(Struct, frozen=True):
    cpus: int
    #: Bytes, or None for no bound.
    memory: int | None
    gpus: int
    #: Where each of the three comes from.
    basis: dict[str, Basis]

    @property
    def resources(self) -> Resources:
        return Resources(self.cpus, _UNBOUNDED if self.memory is None else self.memory, self.gpus)


class Sizing:
    def __init__(self, workload: Workload, shifts: Sequence[Shift]) -> None:
        self._workload, self._shifts = workload, shifts
        self._peaks: dict[tuple[str, str], int] = {}

    def of(self, site: Site) -> Size:
        found = {name: self._amount(site, name) for name in Resources.__struct_fields__}
        cpus, memory, gpus = (amount for amount, _ in found.values())
        return Size(cpus or 0, memory, gpus or 0, {name: it[1] for name, it in found.items()})

    def is_idle(self, site: Site) -> bool:
        """Whether it has an executor and a size, but was not there for the recorded jobs."""
        return bool(
            site.executor
            and site.name not in self._working
            and all(run.site != site.name for run in self._workload.runs)
            and self.of(site).cpus
        )

    def _amount(self, site: Site, name: str) -> tuple[int | None, Basis]:
        if (declared := getattr(site.description, name)) is not None:
            return declared, "declared"
        if site.nodes and (amount := getattr(site.capacity, name)):
            return amount, "nodes"
        if shifts := self._working.get(site.name):
            spans = (
                (s.joined_at, s.left_at or _UNBOUNDED, getattr(s.capacity, name)) for s in shifts
            )
            return _peak(spans), "workers"
        if name == "memory":
            # Its peak would only stand in the way of whatever CPUs a what-if adds.
            return None, "unbounded"
        if (site.name, name) not in self._peaks:
            self._peaks[site.name, name] = self._peak_use(site.name, name)
        return self._peaks[site.name, name], "peak use"

    @cached_property
    def _working(self) -> dict[str, list[Shift]]:
        """By site, the workers that were there at some time while the recorded jobs were."""
        first = min((run.arrived_at for run in self._workload.runs), default=0)
        last = max((run.ended_at for run in self._workload.runs), default=0)
        found: dict[str, list[Shift]] = {}
        for shift in self._shifts:
            if shift.joined_at <= last and (shift.left_at is None or shift.left_at >= first):
                found.setdefault(shift.site, []).append(shift)
        return found

    def _peak_use(self, site: str, name: str) -> int:
        amounts = [getattr(kind.needs, name) for kind in self._workload.kinds]
        runs = (run for run in self._workload.runs if run.site == site and amounts[run.kind])
        return _peak((run.started_at, run.ended_at, amounts[run.kind]) for run in runs)


def _peak(spans: Iterable[tuple[int, int, int]]) -> int:
    """The most that overlap. One that lasts no time must still fit."""
    steps: dict[int, int] = {}
    largest = 0
    for first, last, amount in spans:
        steps[first] = steps.get(first, 0) + amount
        steps[last] = steps.get(last, 0) - amount
        largest = max(largest, amount)
    return max([largest, *accumulate(steps[at] for at in sorted(steps))])
