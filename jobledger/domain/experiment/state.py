"""An experiment's state, and the fold that makes it."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.event import Fact, Recorded
from jobledger.domain.experiment import events
from jobledger.domain.experiment.plan import CHANGEABLE, Plan


class Experiment(Struct, frozen=True, omit_defaults=True):
    number: int
    version: int
    state: Literal["running", "stopped", "finished"]
    plan: Plan
    owner: str
    context: str
    started_at: int
    #: When it came into this state, and for how long it had run before.
    since: int
    ran: int = 0
    sandbox: str | None = None
    #: Why it was stopped, or why it finished.
    reason: str | None = None
    #: The first trial from the search space that it has now.
    first_of_space: int = 0
    step: str | None = None
    key: str | None = None
    digest: str | None = None

    @property
    def stream(self) -> str:
        return f"{events.EXPERIMENT_PREFIX}{self.number}"

    def running_time(self, now: int) -> int:
        return self.ran + (max(now - self.since, 0) if self.state == "running" else 0)


def begin(number: int, fact: Fact) -> Experiment:
    event, at = fact.data, fact.occurred_at
    assert isinstance(event, events.ExperimentStarted)
    return Experiment(
        number,
        1,
        "running",
        event.plan,
        event.owner,
        event.context,
        at,
        at,
        0,
        event.sandbox,
        step=event.step,
        key=event.key,
        digest=event.digest,
    )


def evolve(experiment: Experiment, fact: Fact) -> Experiment:
    event, at = fact.data, fact.occurred_at
    experiment = replace(experiment, version=experiment.version + 1)
    moved = {"since": at, "ran": experiment.running_time(at)}
    match event:
        case events.ExperimentChanged(fields=fields, plan=plan):
            changed = {name: getattr(plan, name) for name in fields if name in CHANGEABLE}
            first = event.next_trial if "search_space" in fields else experiment.first_of_space
            plan = replace(experiment.plan, **changed)
            return replace(experiment, plan=plan, first_of_space=first)
        case events.ExperimentStopped(reason=reason):
            return replace(experiment, state="stopped", reason=reason, **moved)
        case events.ExperimentFinished(reason=reason):
            return replace(experiment, state="finished", reason=reason, **moved)
        case events.ExperimentResumed():
            return replace(experiment, state="running", reason=None, **moved)
        case events.ExperimentSandboxesRemoved():
            return experiment
    raise TypeError(f"{event.TYPE} cannot follow an experiment's first event")


def fold(stream: Sequence[Recorded]) -> Experiment:
    number = int(stream[0].stream.removeprefix(events.EXPERIMENT_PREFIX))
    return reduce(evolve, [event.fact for event in stream[1:]], begin(number, stream[0].fact))
