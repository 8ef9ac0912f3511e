"""What can happen to a pipeline's run, to its steps, and to a registered model."""

from typing import Literal

from msgspec import Raw

from jobledger.domain.event import Event
from jobledger.domain.job.spec import NO_KWARGS, Origin
from jobledger.domain.job.work import Placement
from jobledger.domain.pipeline.definition import Step, Value
from jobledger.domain.retention import Term

PIPELINE_PREFIX, STEP_PREFIX, MODEL_PREFIX = "pipeline-", "step-", "model-"
Approval = Literal["Approved", "Rejected", "PendingManualApproval"]


class PipelineCreated(Event, frozen=True):
    TYPE = "pipeline.created"
    name: str
    #: Unique among all ledgers, so that outputs which are named after it cannot collide.
    execution: str
    owner: str
    context: str
    steps: int
    parameters: dict[str, Value] = {}
    placement: Placement = Placement()
    origin: Origin | None = None
    #: Its idempotency key, and with one the SHA-256 of what was asked.
    key: str | None = None
    digest: str | None = None


class PipelineStarted(Event, frozen=True):
    """All its steps are stored."""

    TYPE = "pipeline.started"


class PipelineEnded(Event, frozen=True):
    TYPE = "pipeline.ended"
    state: Literal["succeeded", "failed", "stopped"]
    reason: str | None = None


class PipelineRetried(Event, frozen=True):
    TYPE = "pipeline.retried"
    #: The step that was run again although it had succeeded, with all that follow from it.
    start: str | None = None
    reason: str | None = None


class PipelineSandboxesRemoved(Event, frozen=True):
    """It can no longer be retried."""

    TYPE = "pipeline.sandboxes-removed"
    term: Term


class StepPlanned(Event, frozen=True):
    """Other steps are given by their numbers."""

    TYPE = "step.planned"
    step: Step
    needs: tuple[int, ...] = ()
    dependants: tuple[int, ...] = ()
    #: The steps that its arguments refer to, by name.
    referred: dict[str, int] = {}
    #: Its job's local input files, packed.
    sandbox: str | None = None


class StepUnblocked(Event, frozen=True):
    """One of the steps that it needs has succeeded."""

    TYPE = "step.unblocked"


class StepResolved(Event, frozen=True):
    TYPE = "step.resolved"
    #: JSON: what each of its references came to.
    values: Raw = NO_KWARGS


class StepStarted(Event, frozen=True):
    """Recorded again for each job that a retry policy brings."""

    TYPE = "step.started"
    job: str | None = None
    experiment: int | None = None
    #: The digest of all but the contents of its files, if its result may be cached.
    key: str | None = None


class StepFaulted(Event, frozen=True):
    """Its job met a fault that a retry policy covers."""

    TYPE = "step.faulted"
    reason: str
    retry_at: int


class StepDecided(Event, frozen=True):
    TYPE = "step.decided"
    outcome: bool


class StepSucceeded(Event, frozen=True):
    TYPE = "step.succeeded"
    #: JSON that others can refer to.
    properties: Raw = NO_KWARGS
    #: Digests: of its property files by name, and of what it read and wrote by path or URI.
    documents: dict[str, str] = {}
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    #: The step whose result it took, as `PIPELINE.NUMBER`.
    cached: str | None = None


class StepFailed(Event, frozen=True):
    TYPE = "step.failed"
    reason: str


class StepSkipped(Event, frozen=True):
    TYPE = "step.skipped"
    reason: str


class StepCancelled(Event, frozen=True):
    TYPE = "step.cancelled"
    reason: str | None = None


class StepPassedOn(Event, frozen=True):
    """So many more of its dependants have heard that it ended."""

    TYPE = "step.passed-on"
    count: int


class StepReset(Event, frozen=True):
    TYPE = "step.reset"
    unmet: int
    #: It was asked for by name, so the cache is not used.
    is_forced: bool = False


class ModelRegistered(Event, frozen=True):
    TYPE = "model.registered"
    group: str
    version: int
    #: The step that registered it, as `PIPELINE.NUMBER`, and that run's owner.
    step: str
    owner: str
    approval: Approval
    #: JSON: SageMaker's request, resolved.
    request: Raw = NO_KWARGS


class ModelReviewed(Event, frozen=True):
    TYPE = "model.reviewed"
    approval: Approval
    by: str
    reason: str | None = None
