"""What can happen to an experiment."""

from jobledger.domain.event import Event
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.retention import Term

EXPERIMENT_PREFIX = "experiment-"


class ExperimentStarted(Event, frozen=True):
    TYPE = "experiment.started"
    plan: Plan
    owner: str
    context: str
    #: The local input files of its trials, packed once.
    sandbox: str | None = None
    #: The Tuning step that it is for, as `PIPELINE.NUMBER`.
    step: str | None = None
    #: Its idempotency key, and with one the SHA-256 of what was asked.
    key: str | None = None
    digest: str | None = None


class ExperimentChanged(Event, frozen=True):
    """The plan holds only the fields that are named."""

    TYPE = "experiment.changed"
    fields: tuple[str, ...]
    plan: Plan
    #: The number of the first trial that the change bears on.
    next_trial: int
    reason: str | None = None


class ExperimentStopped(Event, frozen=True):
    TYPE = "experiment.stopped"
    reason: str | None = None


class ExperimentResumed(Event, frozen=True):
    TYPE = "experiment.resumed"
    reason: str | None = None


class ExperimentFinished(Event, frozen=True):
    TYPE = "experiment.finished"
    reason: str


class ExperimentSandboxesRemoved(Event, frozen=True):
    """It can no longer be resumed."""

    TYPE = "experiment.sandboxes-removed"
    term: Term
