"""A pipeline as it is written. Values refer to others as in a SageMaker definition."""

from typing import Literal

from msgspec import Raw, Struct

from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.spec import NO_KWARGS, Origin, Spec
from jobledger.domain.job.work import PropertyFile

MOST_STEPS = 1_000_000
#: The types that can run. A definition may hold others, and is then refused when it starts.
TYPES = (
    *("Job", "Processing", "Training", "Transform", "Model", "RegisterModel"),
    *("Condition", "Fail", "Tuning"),
)

Value = str | bool | int | float


class Parameter(Struct, frozen=True, omit_defaults=True):
    name: str
    type: Literal["String", "Integer", "Float", "Boolean"] = "String"
    default: Value | None = None
    choices: tuple[Value, ...] = ()


class Retry(Struct, frozen=True, omit_defaults=True):
    """Covers the service faults that it lists, and never a script's own failure."""

    faults: tuple[str, ...]
    #: Seconds before the first retry, and how that grows.
    interval: float = 1.0
    backoff: float = 2.0
    most: int | None = None
    #: Seconds from the step's start after which there is no retry.
    expiry: float | None = None


class Branch(Struct, frozen=True):
    """A step runs only if this Condition step has this outcome."""

    condition: str
    outcome: bool


class Step(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str = "Job"
    #: JSON that may hold references. For SageMaker's types it is their `Arguments`, with only
    #: `Conditions` for a Condition. For a Job it has some of the job's `command`, `env`, `args`,
    #: `kwargs`, `reads` and `writes`, and for a Tuning with a `plan` the same of its trials.
    arguments: Raw = NO_KWARGS
    #: The rest of a Job. For SageMaker's types, what is added to their jobs, such as an account.
    job: Spec | None = None
    #: A Tuning's experiment, unless `arguments` are SageMaker's request for one.
    plan: Plan | None = None
    #: The steps that it waits for, beside those that it refers to.
    after: tuple[str, ...] = ()
    branch: Branch | None = None
    property_files: tuple[PropertyFile, ...] = ()
    retries: tuple[Retry, ...] = ()
    is_cached: bool = False
    #: Seconds for which an earlier result may be used. None is for ever.
    cache_expiry: float | None = None

    @property
    def spec(self) -> Spec | None:
        """What its job, or each of its trials, is made from."""
        return self.plan.trial if self.plan else self.job


class Definition(Struct, frozen=True, omit_defaults=True):
    #: Flat: the steps of a Condition's branches are here too.
    steps: tuple[Step, ...]
    name: str | None = None
    parameters: tuple[Parameter, ...] = ()
    origin: Origin | None = None
