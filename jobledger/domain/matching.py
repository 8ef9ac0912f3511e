"""Which waiting jobs a worker gets. Deterministic, and used by `why` as well."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from msgspec import Struct

from jobledger.domain.job.state import Job, Needs
from jobledger.domain.quantities import format_size

if TYPE_CHECKING:
    from jobledger.domain.site.state import Site


class Resources(Struct, frozen=True, gc=False):
    cpus: int
    #: Bytes.
    memory: int
    gpus: int

    def room_for(self, needs: Needs) -> int:
        """How many such jobs fit."""
        count = self.cpus // max(needs.cpus, 1)
        if needs.memory:
            count = min(count, self.memory // needs.memory)
        if needs.gpus:
            count = min(count, self.gpus // needs.gpus)
        return max(count, 0)

    def less(self, needs: Needs, count: int = 1) -> Self:
        return type(self)(
            self.cpus - max(needs.cpus, 1) * count,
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


class Room(Struct, frozen=True, omit_defaults=True):
    """What a worker can take now."""

    free: Resources
    #: For shapes whose jobs are proving very short: how many more it would queue up.
    ahead: dict[int, int] = {}


def exclusion(job: Job, site: "Site") -> str | None:
    """Why the job may not run at the site, if it may not."""
    needs = job.needs
    if needs.sites and site.name not in needs.sites:
        return f"it asks for {' or '.join(needs.sites)}"
    if site.name in needs.banned_sites:
        return "it bans that site"
    if site.executor is None:
        return "the site only holds imported history"
    if not site.allows(str(job.owner)):
        return (
            f"the site does not run {job.owner}'s jobs "
            f"(jobledger site set {site.name} --allow-owner {job.owner})"
        )
    return None


def candidates(heads: Iterable[Job], site: "Site", capacity: Resources) -> list[Job]:
    """Of the first job of each shape, those that could ever run on a worker, best first."""
    able = (job for job in heads if capacity.room_for(job.needs) and not exclusion(job, site))
    return sorted(able, key=rank)


def rank(job: Job) -> tuple[int, int, int, int]:
    return -job.needs.priority, job.ready_at, job.number, job.element


def allowance(head: Job, free: Resources, ahead: int, active: int) -> int:
    """How many jobs of `head`'s shape to claim, when `active` of its array's elements are."""
    count = free.room_for(head.needs) + (0 if head.needs.never_twice else ahead)
    if head.needs.throttle:
        return max(min(count, head.needs.throttle - active), 0)
    return count
