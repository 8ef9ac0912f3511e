"""A trial's state, and the fold that makes it."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from jobledger.domain.event import Fact, Recorded
from jobledger.domain.job.spec import NO_KWARGS
from jobledger.domain.trial import events
from jobledger.domain.trial.events import Metrics

#: An `active` trial's job may wait or run. A `pending` one waits to be run again.
TrialState = Literal["active", "pending", "succeeded", "stopped", "failed", "cancelled"]
OPEN = ("active", "pending")


class Trial(Struct, frozen=True, omit_defaults=True, gc=False):
    experiment: int
    number: int
    version: int
    state: TrialState
    proposed_at: int
    changed_at: int
    parameters: Raw = NO_KWARGS
    job: str | None = None
    ended_at: int | None = None
    #: Only of a trial that succeeded.
    value: float | None = None
    score: float | None = None
    reason: str | None = None
    is_interrupted: bool = False

    #: The rest is what this attempt of its job has reported.
    attempt: int | None = None
    steps: int = 0
    #: Of the reports that were finite: the latest, the least, the greatest, their sum and number.
    last: float | None = None
    low: float | None = None
    high: float | None = None
    total: float = 0.0
    finite: int = 0
    checkpoints: dict[int, float] = {}
    has_final: bool = False
    final: float | None = None
    others: Metrics = {}

    @property
    def id(self) -> str:
        return f"{self.experiment}.{self.number}"

    @property
    def stream(self) -> str:
        return events.TRIAL_PREFIX + self.id


def begin(experiment: int, number: int, fact: Fact) -> Trial:
    event, at = fact.data, fact.occurred_at
    assert isinstance(event, events.TrialProposed)
    return Trial(experiment, number, 1, "active", at, at, event.parameters, event.job)


def afresh(trial: Trial, attempt: int | None) -> Trial:
    """With nothing reported."""
    return Trial(
        trial.experiment, trial.number, trial.version, trial.state, trial.proposed_at,
        trial.changed_at, trial.parameters, trial.job, attempt=attempt,
    )  # fmt: skip


def evolve(trial: Trial, fact: Fact) -> Trial:
    event, at = fact.data, fact.occurred_at
    is_report = isinstance(event, events.TrialReported | events.TrialMeasured)
    if isinstance(event, events.TrialRerun) or (is_report and fact.attempt != trial.attempt):
        trial = afresh(trial, fact.attempt)
    return replace(trial, version=trial.version + 1, changed_at=at, **_changes(trial, fact))


def _changes(trial: Trial, fact: Fact) -> dict[str, Any]:
    ended = {"ended_at": fact.occurred_at}
    match fact.data:
        case events.TrialReported(values=values, checkpoints=checkpoints):
            seen = {
                "steps": trial.steps + len(values),
                "checkpoints": trial.checkpoints | checkpoints,
            }
            finite = [value for value in values if value is not None]
            if not finite:
                return seen
            extremes = [each for each in (trial.low, trial.high) if each is not None] + finite
            return seen | {
                "last": finite[-1],
                "low": min(extremes),
                "high": max(extremes),
                "total": bounded(reduce(float.__add__, map(float, finite), trial.total)),
                "finite": trial.finite + len(finite),
            }
        case events.TrialMeasured(value=value, others=others):
            return {"has_final": True, "final": value, "others": others}
        case events.TrialSucceeded(value=value, score=score):
            return ended | {"state": "succeeded", "value": value, "score": score}
        case events.TrialStoppedEarly(reason=reason):
            return ended | {"state": "stopped", "reason": reason}
        case events.TrialFailed(reason=reason):
            return ended | {"state": "failed", "reason": reason}
        case events.TrialCancelled(reason=reason, is_interrupted=is_interrupted):
            return ended | {
                "state": "cancelled",
                "reason": reason,
                "is_interrupted": is_interrupted,
            }
        case events.TrialRerun():
            return {"state": "pending"}
        case events.TrialReleased():
            return {"state": "active"}
    raise TypeError(f"{fact.data.TYPE} cannot follow a trial's first event")


def bounded(total: float) -> float:
    """A sum of huge reports can overflow, and JSON has no infinity."""
    return max(min(total, 1e308), -1e308)


def fold(stream: Sequence[Recorded]) -> Trial:
    experiment, number = map(int, stream[0].stream.removeprefix(events.TRIAL_PREFIX).split("."))
    first = begin(experiment, number, stream[0].fact)
    return reduce(evolve, [event.fact for event in stream[1:]], first)
