"""The requests and answers of this part of the port. Every one can be written as JSON."""

from typing import Literal

from msgspec import Struct

from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.filter import JobFilter

Projection = Literal["timeline", "attempts"]
UsageKey = Literal["owner", "group", "account", "project", "queue", "site", "cause", "day", "month"]


class Progress(Struct, frozen=True):
    """How far the followers have come."""

    position: int
    head: int

    @property
    def is_done(self) -> bool:
        return self.position >= self.head


class Differences(Struct, frozen=True):
    #: How many jobs' rows were wrong, and the first of their ids.
    count: int = 0
    jobs: tuple[str, ...] = ()


class UsageQuery(Struct, frozen=True):
    by: tuple[UsageKey, ...] = ()
    #: Its `since` and `until` are the period.
    filter: JobFilter = JobFilter()
    timezone: str = "UTC"
    cut: Cut = PRESENT


class Figures(Struct, frozen=True):
    """`docs/audit.md` defines each."""

    jobs: int
    allocated_core_hours: float | None
    consumed_cpu_hours: float | None
    gpu_hours: float | None
    attempts: int
    unmeasured_attempts: int
    cpu_efficiency: float | None
    walltime_used: float | None
    memory_used: float | None
    wait_p50_seconds: float | None
    wait_p90_seconds: float | None
    wait_p99_seconds: float | None
    succeeded: int
    failed: int
    cancelled: int
    failure_rate: float | None
    causes: dict[str, int]


class Totals(Struct, frozen=True):
    """The few of a group's figures that charts show, which are much quicker to sum."""

    keys: tuple[str | None, ...]
    allocated_core_hours: float
    succeeded: int
    failed: int
    cancelled: int


class Gap(Struct, frozen=True):
    """A time between imported records, of which the ledger has heard nothing."""

    site: str
    since: int
    until: int


class Usage(Struct, frozen=True):
    #: A value for each key of the query, and that group's figures.
    groups: list[tuple[tuple[str | None, ...], Figures]]
    gaps: list[Gap]
