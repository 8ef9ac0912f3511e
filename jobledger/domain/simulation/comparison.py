"""What was recorded, beside what is simulated under the present rules and under changed ones."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import Generic, TypeVar

from msgspec import Struct

from jobledger.domain.quantities import SECOND
from jobledger.domain.simulation import assumptions
from jobledger.domain.simulation.scenario import Setup
from jobledger.domain.simulation.simulator import Schedule, Slot, simulate
from jobledger.domain.simulation.sizing import Shift, Size, Sizing
from jobledger.domain.simulation.workload import Caveat, Workload

T = TypeVar("T")


class Waits(Struct, frozen=True):
    """In seconds, from arrival to start."""

    runs: int
    mean: float
    median: float
    p95: float
    max: float


class OwnerWaits(Struct, frozen=True):
    owner: str | None
    waits: Waits


class SiteUse(Struct, frozen=True):
    size: Size
    runs: int
    core_hours: float
    #: Seconds from the first arrival of those runs to their last end.
    makespan: float
    #: Of its CPUs, over that time.
    utilisation: float | None


class Stranded(Struct, frozen=True):
    """Jobs that could never start, for one reason."""

    reason: str
    jobs: list[str]


class Figures(Struct, frozen=True):
    waits: Waits | None
    #: Those with the most runs first.
    owners: list[OwnerWaits]
    sites: dict[str, SiteUse]
    makespan: float | None
    utilisation: float | None
    stranded: list[Stranded]


class Played(Struct, Generic[T], frozen=True, gc=False):
    """One attempt, with None where it could never start."""

    job: str
    attempt: int
    owner: str | None
    cpus: int
    seconds: float
    recorded: T
    unchanged: T | None
    changed: T | None


class Comparison(Struct, Generic[T], frozen=True):
    """`T` says when and where a run took place."""

    recorded: Figures
    unchanged: Figures
    changed: Figures
    assumptions: list[str]
    #: The ids of the jobs whose record lacks something, or is odd.
    caveats: dict[Caveat, list[str]]
    #: Empty, unless they were asked for.
    runs: list[Played[T]]


def compare(
    workload: Workload, present: Setup, changed: Setup, shifts: Sequence[Shift], with_runs: bool
) -> Comparison[Slot]:
    sizing = Sizing(workload, shifts)
    idle = [name for name, site in present.sites.items() if sizing.is_idle(site)]
    present, changed = present.without(idle), changed.without(idle)
    recorded = Schedule([Slot(run.arrived_at, run.started_at, run.site) for run in workload.runs])
    had, has = ({n: sizing.of(site) for n, site in s.sites.items()} for s in (present, changed))
    before = after = _play(workload, present, had)
    if changed != present:
        after = _play(workload, changed, has)
    runs = []
    if with_runs:
        runs = [
            Played(run.id, run.attempt, kind.owner, kind.needs.cpus, seconds, slot, *simulated)
            for run, slot, *simulated in zip(
                workload.runs, recorded.slots, before.slots, after.slots, strict=True
            )
            for kind, seconds in [
                (workload.kinds[run.kind], (run.ended_at - run.started_at) / SECOND)
            ]
            if slot
        ]
    return Comparison(
        _figures(workload, recorded, had),
        _figures(workload, before, had),
        _figures(workload, after, has),
        assumptions.state(workload, present, changed, idle),
        workload.caveats,
        runs,
    )


def _play(workload: Workload, setup: Setup, sizes: dict[str, Size]) -> Schedule:
    return simulate(workload, setup, {name: size.resources for name, size in sizes.items()})


def _figures(workload: Workload, schedule: Schedule, sizes: dict[str, Size]) -> Figures:
    waits: dict[str | None, list[int]] = defaultdict(list)
    #: By site: each run's arrival, end and CPU microseconds.
    spans: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    stranded: dict[str, dict[str, None]] = defaultdict(dict)
    for run, slot in zip(workload.runs, schedule.slots, strict=True):
        if slot is None:
            stranded[schedule.obstacles[run.kind]][run.id] = None
            continue
        kind, lasted = workload.kinds[run.kind], run.ended_at - run.started_at
        waits[kind.owner].append(slot.started_at - slot.arrived_at)
        spans[slot.site].append(
            (slot.arrived_at, slot.started_at + lasted, lasted * kind.needs.cpus)
        )

    sites = {
        name: _use(size, spans.get(name, [])) for name, size in sizes.items()
        if size.cpus or name in spans
    }  # fmt: skip
    offered = sum(use.size.cpus * use.makespan for use in sites.values())
    busiest = sorted(waits, key=lambda owner: (-len(waits[owner]), owner or ""))
    return Figures(
        _waits([wait for each in waits.values() for wait in each]) if waits else None,
        [OwnerWaits(owner, _waits(waits[owner])) for owner in busiest],
        sites,
        _makespan([span for each in spans.values() for span in each]) if spans else None,
        sum(use.core_hours for use in sites.values()) * 3600 / offered if offered else None,
        [Stranded(reason, list(ids)) for reason, ids in stranded.items()],
    )


def _use(size: Size, spans: list[tuple[int, int, int]]) -> SiteUse:
    seconds, makespan = sum(span[2] for span in spans) / SECOND, _makespan(spans)
    offered = size.cpus * makespan
    return SiteUse(
        size, len(spans), seconds / 3600, makespan, seconds / offered if offered else None
    )


def _makespan(spans: list[tuple[int, int, int]]) -> float:
    return (max(span[1] for span in spans) - min(spans)[0]) / SECOND if spans else 0.0


def _waits(waits: list[int]) -> Waits:
    waits, count = sorted(waits), len(waits)
    median = (waits[(count - 1) // 2] + waits[count // 2]) / 2
    found = sum(waits) / count, median, waits[ceil(count * 95 / 100) - 1], waits[-1]
    return Waits(count, *(each / SECOND for each in found))
