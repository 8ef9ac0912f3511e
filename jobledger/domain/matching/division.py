"""Dividing a site's jobs between its pilots and the worker that feeds its scheduler."""

from collections.abc import Callable

from jobledger.domain.job.state import Job
from jobledger.domain.matching import Room
from jobledger.domain.site.pilots import Pilots


def share(room: Room, pilots: Pilots) -> Callable[[Job], bool] | None:
    """Tells the jobs that are for a worker with this room. None if all are."""
    if (seconds := room.seconds) is not None:
        # A pilot that somebody started by hand has only its own time to go by.
        return lambda job: (
            pilots.ends_within(job, seconds) and (not pilots.most or pilots.suits(job))
        )
    if room.spares_pilots and pilots.most:
        return lambda job: not pilots.suits(job)
    return None
