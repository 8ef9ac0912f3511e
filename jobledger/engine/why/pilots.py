"""Why a job waits at a site that keeps pilots."""

from collections.abc import Collection

from jobledger.domain.job.state import Job
from jobledger.domain.matching import Room, division
from jobledger.domain.quantities import SECOND
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import Reason


def room(joined: WorkerJoined, now: int) -> Room:
    """What the worker would offer, were it empty."""
    seconds = None if joined.leaves_at is None else (joined.leaves_at - now) / SECOND
    return Room(joined.capacity, {}, {}, seconds, joined.hands_over and joined.only is None)


def would_take(joined: WorkerJoined, job: Job, site: Site, now: int) -> bool:
    is_its = division.share(room(joined, now), pilots.of(site.executor, site.description.options))
    return is_its is None or is_its(job)


def awaited(job: Job, site: Site, workers: Collection[WorkerJoined], now: int) -> Reason | None:
    """`workers` are the site's live ones."""
    kept = pilots.of(site.executor, site.description.options)
    if not (kept.most and kept.suits(job) and workers):
        return None
    alive = [each for each in workers if each.pilot]
    said = f"it waits for a pilot: {len(alive) or 'none'} of at most {kept.most} are at work"
    if alive and not any(would_take(each, job, site, now) for each in alive):
        said += ", and none has time left for it"
    if not any(each.hands_over for each in workers):
        said += f"; more come only while `jobledger worker --site {site.name}` runs"
    elif not alive:
        said += (
            "; the site's worker asks the scheduler for them, and if none comes, "
            f"`jobledger site check {site.name}` says why"
        )
    return Reason("pilot", said)


def unfit(job: Job, site: Site) -> str:
    """Of a job at a site where only pilots are alive, and none of them would take it."""
    kept = pilots.of(site.executor, site.description.options)
    cause = (kept.most and kept.misfit(job)) or "it is not sure to end in the time that they have"
    return f"only pilots are alive, and {cause}: start `jobledger worker --site {site.name}`"
