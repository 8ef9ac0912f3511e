"""What can happen to a trial. A metric that is not a finite number is stored as null."""

from msgspec import Raw

from jobledger.domain.event import Event
from jobledger.domain.job.spec import NO_KWARGS

TRIAL_PREFIX = "trial-"

Metrics = dict[str, float | None]


class TrialProposed(Event, frozen=True):
    TYPE = "trial.proposed"
    #: A JSON object.
    parameters: Raw = NO_KWARGS
    #: None if a program asked for it.
    job: str | None = None


class TrialReported(Event, frozen=True):
    """Reports that arrived together. Those of a new attempt replace the earlier ones."""

    TYPE = "trial.reported"
    #: The metric that counts, at each step.
    values: tuple[float | None, ...] = ()
    #: The other metrics of the same steps.
    others: dict[str, tuple[float | None, ...]] = {}
    #: What the rule for early stopping compares, by step.
    checkpoints: dict[int, float] = {}


class TrialMeasured(Event, frozen=True):
    """Its final metric, which counts if its job then succeeds."""

    TYPE = "trial.measured"
    value: float | None = None
    others: Metrics = {}


class TrialSucceeded(Event, frozen=True):
    TYPE = "trial.succeeded"
    value: float
    #: The value, or its negative for a goal of `maximize`.
    score: float


class TrialStoppedEarly(Event, frozen=True):
    TYPE = "trial.stopped-early"
    reason: str


class TrialFailed(Event, frozen=True):
    TYPE = "trial.failed"
    reason: str


class TrialCancelled(Event, frozen=True):
    TYPE = "trial.cancelled"
    reason: str | None = None
    #: It ended only because its experiment was stopped, and so runs again when that resumes.
    is_interrupted: bool = False


class TrialRerun(Event, frozen=True):
    """It waits for room in its experiment."""

    TYPE = "trial.rerun"
    reason: str | None = None


class TrialReleased(Event, frozen=True):
    TYPE = "trial.released"
