"""The states of a run, of its steps and of a model, and the folds that make them."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from jobledger.domain.event import Fact, Recorded
from jobledger.domain.job.spec import NO_KWARGS
from jobledger.domain.pipeline import events
from jobledger.domain.pipeline.definition import Branch
from jobledger.domain.site.state import Mark

StepState = Literal["waiting", "running", "succeeded", "skipped", "failed", "cancelled"]


class Run(Struct, frozen=True, omit_defaults=True):
    number: int
    version: int
    state: Literal["starting", "running", "succeeded", "failed", "stopped"]
    created: events.PipelineCreated
    started_at: int
    ended_at: int | None = None
    reason: str | None = None
    #: All its steps are stored.
    is_whole: bool = False

    @property
    def stream(self) -> str:
        return f"{events.PIPELINE_PREFIX}{self.number}"

    @property
    def owner(self) -> str:
        return self.created.owner

    @property
    def key(self) -> str | None:
        return self.created.key

    @property
    def digest(self) -> str | None:
        return self.created.digest


def begin_run(number: int, fact: Fact) -> Run:
    assert isinstance(fact.data, events.PipelineCreated)
    return Run(number, 1, "starting", fact.data, fact.occurred_at)


def evolve_run(run: Run, fact: Fact) -> Run:
    run = replace(run, version=run.version + 1)
    match fact.data:
        case events.PipelineStarted() | events.PipelineRetried():
            return replace(run, state="running", ended_at=None, reason=None, is_whole=True)
        case events.PipelineEnded(state=state, reason=reason):
            return replace(run, state=state, ended_at=fact.occurred_at, reason=reason)
        case events.PipelineSandboxesRemoved():
            return run
    raise TypeError(f"{fact.data.TYPE} cannot follow a pipeline's first event")


def fold_run(stream: Sequence[Recorded]) -> Run:
    first = begin_run(int(stream[0].stream.removeprefix(events.PIPELINE_PREFIX)), stream[0].fact)
    return reduce(evolve_run, [event.fact for event in stream[1:]], first)


class Stage(Struct, frozen=True, omit_defaults=True, gc=False):
    """A step of one run. It holds nothing that grows with the graph."""

    pipeline: int
    number: int
    version: int
    name: str
    type: str
    state: StepState
    #: How many steps it still waits for; how many wait for it, and have heard that it ended.
    unmet: int = 0
    dependants: int = 0
    told: int = 0
    branch: Branch | None = None
    started_at: int | None = None
    ended_at: int | None = None
    job: str | None = None
    experiment: int | None = None
    key: str | None = None
    faults: int = 0
    retry_at: int | None = None
    is_forced: bool = False
    outcome: bool | None = None
    reason: str | None = None
    result: events.StepSucceeded | None = None

    @property
    def id(self) -> str:
        return f"{self.pipeline}.{self.number}"

    @property
    def stream(self) -> str:
        return events.STEP_PREFIX + self.id

    @property
    def turn(self) -> Literal["due", "running"] | None:
        """`due` if its run has something to do for it now. An experiment must be looked at."""
        if self.state == "running":
            return "running" if self.experiment is None else "due"
        if self.state == "waiting":
            return None if self.unmet else "due"
        has_news = self.state in ("succeeded", "skipped") and self.told < self.dependants
        return "due" if has_news else None

    @property
    def cache_key(self) -> str | None:
        """Only a step that did its own work is a candidate."""
        return self.key if self.result is not None and self.result.cached is None else None


def begin_stage(pipeline: int, number: int, fact: Fact) -> Stage:
    planned = fact.data
    assert isinstance(planned, events.StepPlanned)
    step, needs, dependants = planned.step, len(planned.needs), len(planned.dependants)
    return Stage(
        pipeline, number, 1, step.name, step.type, "waiting", needs, dependants, 0, step.branch
    )


def evolve_stage(stage: Stage, fact: Fact) -> Stage:
    if isinstance(reset := fact.data, events.StepReset):
        return Stage(
            stage.pipeline, stage.number, stage.version + 1, stage.name, stage.type, "waiting",
            reset.unmet, stage.dependants, 0, stage.branch, is_forced=reset.is_forced,
        )  # fmt: skip
    return replace(stage, version=stage.version + 1, **_changes(stage, fact))


def _changes(stage: Stage, fact: Fact) -> dict[str, Any]:
    at = fact.occurred_at
    ended = {"ended_at": at, "started_at": stage.started_at or at}
    match fact.data:
        case events.StepUnblocked():
            return {"unmet": stage.unmet - 1}
        case events.StepResolved():
            return {}
        case events.StepStarted(job=job, experiment=experiment, key=key):
            started = {"state": "running", "started_at": stage.started_at or at}
            return started | {"job": job, "experiment": experiment, "key": key}
        case events.StepFaulted(reason=reason, retry_at=retry_at):
            return {
                "state": "waiting",
                "faults": stage.faults + 1,
                "retry_at": retry_at,
                "reason": reason,
            }
        case events.StepDecided(outcome=outcome):
            return {"outcome": outcome}
        case events.StepSucceeded() as result:
            return ended | {"state": "succeeded", "result": result, "reason": None}
        case events.StepFailed(reason=reason):
            return ended | {"state": "failed", "reason": reason}
        case events.StepCancelled(reason=reason):
            return ended | {"state": "cancelled", "reason": reason}
        case events.StepSkipped(reason=reason):
            return {"state": "skipped", "ended_at": at, "reason": reason}
        case events.StepPassedOn(count=count):
            return {"told": stage.told + count}
    raise TypeError(f"{fact.data.TYPE} cannot follow a step's first event")


def fold_stage(stream: Sequence[Recorded]) -> Stage:
    pipeline, number = map(int, stream[0].stream.removeprefix(events.STEP_PREFIX).split("."))
    first = begin_stage(pipeline, number, stream[0].fact)
    return reduce(evolve_stage, [event.fact for event in stream[1:]], first)


class Model(Struct, frozen=True, omit_defaults=True):
    """One version in a group."""

    number: int
    version: int
    family: str
    edition: int
    step: str
    owner: str
    registered_at: int
    approval: events.Approval
    #: Who gave it that approval.
    mark: Mark
    request: Raw = NO_KWARGS

    @property
    def stream(self) -> str:
        return f"{events.MODEL_PREFIX}{self.number}"


def begin_model(number: int, fact: Fact) -> Model:
    it, at = fact.data, fact.occurred_at
    assert isinstance(it, events.ModelRegistered)
    mark = Mark(it.owner, at, "as its pipeline registered it")
    return Model(
        number, 1, it.group, it.version, it.step, it.owner, at, it.approval, mark, it.request
    )


def evolve_model(model: Model, fact: Fact) -> Model:
    it = fact.data
    assert isinstance(it, events.ModelReviewed)
    mark = Mark(it.by, fact.occurred_at, it.reason)
    return replace(model, version=model.version + 1, approval=it.approval, mark=mark)


def fold_model(stream: Sequence[Recorded]) -> Model:
    first = begin_model(int(stream[0].stream.removeprefix(events.MODEL_PREFIX)), stream[0].fact)
    return reduce(evolve_model, [event.fact for event in stream[1:]], first)
