"""Experiments and trials, as the API returns them and `--json` prints them."""

from datetime import datetime
from typing import Any, Self

from msgspec import Struct, json, structs

from jobledger.adapters.client.times import datetime_or_none, to_datetime
from jobledger.domain.experiment.plan import Stopping
from jobledger.domain.quantities import SECOND
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments.messages import Curve, Overview
from jobledger.engine.messages import Reason

STATES = ("waiting", "running", "succeeded", "stopped", "failed", "cancelled")


class TrialInfo(Struct, frozen=True):
    #: Such as `3.17`, which works wherever a job's id does.
    id: str
    number: int
    #: One of `STATES`.
    state: str
    parameters: dict[str, Any]
    #: Only a trial that succeeded has one.
    value: float | None
    #: The other numbers of its final metric.
    metrics: dict[str, float | None]
    steps: int
    #: The latest step's value that was a finite number.
    last: float | None
    job: str | None
    #: Why it failed, or was stopped or cancelled.
    reason: str | None
    proposed_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, trial: Trial, state: str | None = None) -> Self:
        return cls(
            trial.id, trial.number, state or trial.state, json.decode(trial.parameters),
            trial.value, dict(trial.others), trial.steps, trial.last, trial.job, trial.reason,
            to_datetime(trial.proposed_at), datetime_or_none(trial.ended_at),
        )  # fmt: skip


class CurveInfo(Struct, frozen=True):
    """What a trial's latest attempt reported at each step. None is missing, or not finite."""

    trial: TrialInfo
    values: list[float | None]
    metrics: dict[str, list[float | None]]

    @classmethod
    def of(cls, curve: Curve) -> Self:
        return cls(TrialInfo.of(curve.shown.trial, curve.shown.state), curve.values, curve.others)


class Steps(Struct):
    values: list[float | None]
    metrics: dict[str, list[float | None]]


class TrialDetail(TrialInfo, frozen=True):
    curve: Steps

    @classmethod
    def whole(cls, curve: CurveInfo) -> Self:
        return cls(**structs.asdict(curve.trial), curve=Steps(curve.values, curve.metrics))


class Improvement(Struct, frozen=True):
    """A trial that was better than all with lower numbers."""

    number: int
    value: float


class ExperimentInfo(Struct, frozen=True):
    id: str
    name: str | None
    #: `running`, `stopped` or `finished`.
    state: str
    #: Why it was stopped, or why it finished.
    reason: str | None
    owner: str
    #: A count by state.
    trials: dict[str, int]
    best: TrialInfo | None
    goal: str
    metric: str
    tuner: str
    seed: int | None
    early_stop: Stopping | None
    concurrency: int | None
    max_trials: int | None
    max_duration_seconds: float | None
    target: float | None
    search_space: dict[str, Any]
    started_at: datetime
    ended_at: datetime | None
    #: Without the time for which it was stopped.
    running_seconds: float
    #: These two are empty in a list of experiments.
    improvements: list[Improvement]
    #: What its waiting trials wait for.
    reasons: list[Reason]

    @property
    def trial_count(self) -> int:
        return sum(self.trials.values())

    @classmethod
    def of(cls, overview: Overview) -> Self:
        it, plan = overview.experiment, overview.experiment.plan
        best = None if overview.best is None else TrialInfo.of(overview.best)
        return cls(
            str(it.number), plan.name, it.state, it.reason, it.owner, overview.counts,
            best, plan.goal, plan.metric, plan.tuner.name,
            plan.tuner.seed, plan.early_stop, plan.concurrency or (1 if plan.trial else None),
            plan.max_trials, plan.max_duration, plan.target, json.decode(plan.search_space),
            to_datetime(it.started_at), None if it.state == "running" else to_datetime(it.since),
            it.running_time(overview.at) / SECOND,
            [Improvement(*each) for each in overview.improvements], overview.reasons,
        )  # fmt: skip
