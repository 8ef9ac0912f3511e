"""Which waiting jobs a worker gets. Deterministic, and used by `why` as well."""

from collections.abc import Iterable

from msgspec import Struct

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Job
from jobledger.domain.site.state import Site


class Room(Struct, frozen=True, omit_defaults=True):
    """What a worker can take now."""

    free: Resources
    #: For shapes whose jobs are proving very short: how many more it would queue up.
    ahead: dict[int, int] = {}


def exclusion(job: Job, site: Site) -> str | None:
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


def candidates(heads: Iterable[Job], site: Site, capacity: Resources) -> list[Job]:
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
