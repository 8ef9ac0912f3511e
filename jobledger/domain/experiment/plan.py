"""What an experiment is asked to do, as the log stores it."""

from collections.abc import Iterator
from math import isfinite
from typing import Literal

from msgspec import Raw, Struct, json, structs

from jobledger.domain.job.spec import NO_ARGS, NO_KWARGS, Origin, Spec

Goal = Literal["minimize", "maximize"]
TunerName = Literal["random", "grid", "batch", "tpe", "cmaes"]
MOST_AT_ONCE = 5000


class Tuning(Struct, frozen=True, omit_defaults=True):
    name: TunerName = "random"
    #: One is drawn and recorded if none is given.
    seed: int | None = None
    options: dict[str, int | float | bool] = {}


class Stopping(Struct, frozen=True, omit_defaults=True):
    """A rule that stops unpromising trials early. Steps are reports, counted from 1."""

    name: Literal["median", "halving"]
    #: No trial is stopped before this step. For halving, it is the first rung.
    first_step: int = 1
    #: For halving: one trial in so many goes on from each rung, to one that many times as far.
    factor: int = 3


class Plan(Struct, frozen=True, omit_defaults=True):
    #: JSON, in NNI's notation.
    search_space: Raw = NO_KWARGS
    #: The job that runs each trial. None leaves the trials to a program that asks and tells.
    trial: Spec | None = None
    name: str | None = None
    tuner: Tuning = Tuning()
    early_stop: Stopping | None = None
    goal: Goal = "minimize"
    #: The key that counts, when a trial reports several.
    metric: str = "default"
    #: No more trials are proposed once one is this good.
    target: float | None = None
    #: None is one at a time for jobs, and any number for a program that asks.
    concurrency: int | None = None
    max_trials: int | None = None
    #: Seconds. The time for which it is stopped does not count.
    max_duration: float | None = None
    origin: Origin | None = None

    def score(self, value: float) -> float:
        """Lower is better."""
        return -value if self.goal == "maximize" else value


#: What may change while it runs.
CHANGEABLE = ("concurrency", "max_trials", "max_duration", "target", "search_space")


def problems(plan: Plan) -> Iterator[str]:
    if plan.concurrency is not None and not 1 <= plan.concurrency <= MOST_AT_ONCE:
        yield f"concurrency must be from 1 to {MOST_AT_ONCE}, not {plan.concurrency}"
    if plan.max_trials is not None and not 1 <= plan.max_trials <= 10**9:
        yield f"max_trials must be from 1 to a billion, not {plan.max_trials}"
    if plan.max_duration is not None and not 0 < plan.max_duration < 10**10:
        yield "max_duration must be above 0, and under 300 years"
    if plan.target is not None and not isfinite(plan.target):
        yield "the target must be a finite number"
    if (rule := plan.early_stop) and (rule.first_step < 1 or rule.factor < 2):
        yield "early stopping needs a first_step of 1 or more, and a factor of 2 or more"
    if (job := plan.trial) and (job.array or job.after or job.hold or job.singleton):
        yield "a trial's job cannot be an array, be held, or wait for other jobs"
    if job and _holds_nul(structs.replace(job, args=NO_ARGS, kwargs=NO_KWARGS, script=None)):
        yield "a trial's job holds a NUL character, so none could be stored: remove it"


def _holds_nul(spec: Spec) -> bool:
    return rb"\u0000" in json.encode(spec).replace(rb"\\", b"")
