"""Workers joining and leaving, with the capacity that they brought."""

from jobledger.domain.capacity import Resources
from jobledger.domain.event import Event

WORKER_PREFIX = "worker-"


class WorkerJoined(Event, frozen=True):
    TYPE = "worker.joined"
    site: str
    user: str
    host: str
    pid: int
    capacity: Resources
    #: The numbers of the only jobs that it works on, if `run` started it.
    only: tuple[int, ...] | None = None
    #: With an empty `only`: the experiment whose trials it works on.
    experiment: int | None = None
    #: The id of the token that it joined with, and whether an operator granted that for the site.
    token: str | None = None
    has_site_token: bool = False


class WorkerLeft(Event, frozen=True):
    TYPE = "worker.left"
    reason: str
