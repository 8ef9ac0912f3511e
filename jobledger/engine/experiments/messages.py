"""The requests and answers of this part of the port."""

from typing import Literal

from msgspec import Struct

from jobledger.domain.experiment.plan import Plan
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.ledger import Context
from jobledger.domain.trial.events import Metrics
from jobledger.domain.trial.state import Trial
from jobledger.engine.messages import LocalFiles, Reason


class Launch(Struct, frozen=True):
    plan: Plan
    context: Context
    files: LocalFiles = LocalFiles()
    #: The submitter's variables, if the trials inherit some.
    environment: dict[str, str] = {}
    key: str | None = None


class Steering(Struct, frozen=True, omit_defaults=True):
    experiment: int
    user: str
    #: None only changes the plan.
    action: Literal["stop", "resume"] | None = None
    #: The fields of the plan that take their values from `plan`.
    fields: tuple[str, ...] = ()
    plan: Plan = Plan()
    reason: str | None = None
    #: With `resume`: run the trials whose jobs failed again.
    reruns_failed: bool = False
    #: With `resume`: what takes the place of the variables that went when it stopped.
    environment: dict[str, str] = {}


class Telling(Struct, frozen=True, omit_defaults=True):
    """What a program says of a trial that it asked for."""

    experiment: int
    number: int
    #: How many steps it had reported before these, so that a repeat counts once.
    first_step: int = 0
    steps: list[Metrics] = []
    final: Metrics | None = None
    #: `done` ends it with `final` as its result.
    ending: Literal["done", "failed", "stopped"] | None = None
    reason: str | None = None


class Shown(Struct, frozen=True):
    trial: Trial
    #: `waiting` or `running` while the trial is open, and else its own state.
    state: str


class Overview(Struct, frozen=True):
    experiment: Experiment
    #: The moment that it is of.
    at: int
    counts: dict[str, int]
    best: Trial | None
    #: The number and the value of each trial that was better than all before it.
    improvements: list[tuple[int, float]] = []
    #: What its trials wait for.
    reasons: list[Reason] = []


class Curve(Struct, frozen=True):
    """What the latest attempt of a trial has reported."""

    shown: Shown
    values: list[float | None]
    others: dict[str, list[float | None]]
