"""Workers joining and leaving, with the capacity that they brought."""

from jobledger.domain.capacity import Resources
from jobledger.domain.event import Event
from jobledger.domain.job.state import Job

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
    #: Its attempts run under another scheduler, and outlive it for the next such worker to adopt.
    hands_over: bool = False
    #: With an empty `only`: the pipeline whose steps it works on.
    pipeline: int | None = None
    #: Of a pilot: its id at the site's scheduler, and when its last job must have ended.
    pilot: str | None = None
    leaves_at: int | None = None

    def is_for(self, job: Job) -> bool:
        is_its_trial = (job.trial or "").startswith(f"{self.experiment}.")
        is_its_step = (job.step or "").startswith(f"{self.pipeline}.")
        return self.only is None or job.number in self.only or is_its_trial or is_its_step


class WorkerLeft(Event, frozen=True):
    TYPE = "worker.left"
    reason: str
