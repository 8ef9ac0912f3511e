"""What only a job's owner and operators may see: its environment, its output and its files."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from jobledger.domain.event import Recorded
from jobledger.domain.experiment.events import ExperimentStarted
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.events import NO_RESULT, Outcome, SandboxAssigned, Submitted
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.spec import NO_KWARGS, Spec
from jobledger.domain.job.state import Job, Needs
from jobledger.domain.job.work import Work
from jobledger.domain.ledger import Context
from jobledger.domain.pipeline.events import (
    PIPELINE_PREFIX,
    STEP_PREFIX,
    ModelRegistered,
    PipelineCreated,
    PipelineEnded,
    StepCancelled,
    StepFailed,
    StepPlanned,
    StepResolved,
    StepStarted,
    StepSucceeded,
)
from jobledger.domain.pipeline.state import Run
from jobledger.engine.messages import Detail
from jobledger.engine.pipelines.messages import Node, Status

HIDDEN = "(hidden)"


def _hidden(variables: dict[str, str] | None) -> dict[str, str] | None:
    return variables and dict.fromkeys(variables, HIDDEN)


def spec(it: Spec) -> Spec:
    """A digest goes too, since it would confirm a guess at a file's content."""
    return replace(
        it,
        env=_hidden(it.env),
        script=it.script and replace(it.script, text="", digest=None),
        origin=it.origin and replace(it.origin, kept=()),
        input_sandbox=tuple(HIDDEN if name[:3] == "SB:" else name for name in it.input_sandbox),
        roles=tuple(replace(role, env=_hidden(role.env), template=None) for role in it.roles),
        operator_settings=None,
        work=it.work and Work(it.work.type),
    )


def plan(it: Plan) -> Plan:
    origin = it.origin and replace(it.origin, kept=())
    return replace(it, trial=it.trial and spec(it.trial), origin=origin)


def context(it: Context) -> Context:
    return replace(it, env=_hidden(it.env) or {})


def outcome(it: Outcome) -> Outcome:
    files = tuple(replace(file, digest=None, sha256=None, note=HIDDEN) for file in it.files)
    return replace(it, files=files, result=NO_RESULT)


def job(it: Job, reader: str) -> Job:
    return it if it.sandboxes is None or it.owner == reader else replace(it, sandboxes=None)


def bare(it: Job) -> Job:
    """All that a worker needs in order to clear up after attempts that are over."""
    times = it.submitted_at, it.changed_at, it.ready_at
    return Job(
        it.number, it.element, it.version, it.state, it.attempt, *times, 0, Needs(), None,
        site=it.site, worker=it.worker, started_at=it.started_at, ended_at=it.ended_at,
        native_id=it.native_id,
    )  # fmt: skip


def node(it: Node) -> Node:
    """A step's properties hold its environment and its result, and a failure may quote them."""
    stage, result = it.stage, it.stage.result
    if stage.state in ("failed", "cancelled"):
        stage = replace(stage, reason=stage.reason and HIDDEN)
    result = result and StepSucceeded(cached=result.cached)
    return Node(replace(stage, result=result, key=None), it.needs)


def _created(it: PipelineCreated) -> PipelineCreated:
    """Any parameter may feed a variable."""
    origin = it.origin and replace(it.origin, kept=())
    return replace(it, parameters=dict.fromkeys(it.parameters, HIDDEN), origin=origin, digest=None)


def run(it: Run) -> Run:
    return replace(it, created=_created(it.created), reason=it.reason and HIDDEN)


def status(it: Status) -> Status:
    reasons = [each for each in it.reasons if each.code != "stderr"]
    return replace(it, run=run(it.run), reasons=reasons)


def detail(it: Detail, reader: str) -> Detail:
    if it.job.owner == reader:
        return it
    attempts = [replace(each, outcome=outcome(each.outcome)) for each in it.attempts]
    hidden = it.spec and spec(it.spec), it.context and context(it.context)
    return Detail(job(it.job, reader), *hidden, attempts, it.counts, is_veiled=True)


def events(
    found: Sequence[Recorded],
    reader: str,
    load: Callable[[list[str]], list[Job]],
    owner_of: Callable[[int], str] | None = None,
) -> list[Recorded]:
    """`load` gives jobs and `owner_of` a pipeline's owner, for events that do not name theirs."""
    unsure = {e.stream[len(STREAM_PREFIX) :] for e in found if _is_about_files(e.fact.data)}
    own = {STREAM_PREFIX + each.id for each in load(list(unsure)) if each.owner == reader}
    numbers = {
        e.stream: e.stream[len(prefix) :].partition(".")[0]
        for e in found
        for prefix in (PIPELINE_PREFIX, STEP_PREFIX)
        if e.stream.startswith(prefix)
    }
    runs = {each for each in set(numbers.values()) if owner_of and owner_of(int(each)) == reader}
    own |= {stream for stream, number in numbers.items() if number in runs}
    return [event if event.stream in own else _event(event, reader) for event in found]


def _is_about_files(data: Any) -> bool:
    left = getattr(data, "outcome", None)
    if isinstance(left, Outcome):
        return bool(left.files or left.result != NO_RESULT)
    return type(data) is SandboxAssigned


def _event(event: Recorded, reader: str) -> Recorded:
    data: Any = event.fact.data
    match data:
        case Submitted(spec=Spec() as its) if data.owner != reader:
            data = replace(data, spec=spec(its))
        case ExperimentStarted() if data.owner != reader:
            data = replace(data, plan=plan(data.plan), sandbox=None, digest=None)
        case StepPlanned(step=step):
            hidden = {"job": step.job and spec(step.job), "plan": step.plan and plan(step.plan)}
            data = replace(data, step=replace(step, arguments=NO_KWARGS, **hidden), sandbox=None)
        case PipelineCreated() if data.owner != reader:
            data = _created(data)
        case PipelineEnded() | StepFailed() | StepCancelled():
            data = replace(data, reason=data.reason and HIDDEN)
        case StepStarted():
            data = replace(data, key=None)
        case StepResolved():
            data = StepResolved()
        case StepSucceeded(cached=cached):
            data = StepSucceeded(cached=cached)
        case ModelRegistered() if data.owner != reader:
            data = replace(data, request=NO_KWARGS)
        case Context() if data.user != reader:
            data = context(data)
        case SandboxAssigned():
            data = SandboxAssigned((HIDDEN,) * len(data.sandboxes))
        case _ if _is_about_files(data):
            data = replace(data, outcome=outcome(data.outcome))
        case _:
            return event
    return replace(event, fact=replace(event.fact, data=data))
