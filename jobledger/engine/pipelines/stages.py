"""Recording what happens to steps, in the transaction that it happens in."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import DecodeError, Raw, json
from msgspec.structs import replace

from jobledger.domain.errors import NotFound
from jobledger.domain.event import Fact
from jobledger.domain.job.events import Outcome
from jobledger.domain.job.state import SUCCEEDED, Job
from jobledger.domain.job.work import Done
from jobledger.domain.pipeline import decisions, events
from jobledger.domain.pipeline.definition import Step
from jobledger.domain.pipeline.state import Run, Stage
from jobledger.engine import entry
from jobledger.engine.changes import Changes, event_id
from jobledger.engine.pipelines import registry
from jobledger.projections import pipelines
from jobledger.projections.pipelines import RUNS, STEPS
from jobledger.store import blobs, log
from jobledger.store.database import Database

#: The most bytes of a property file, or of a result that other steps can refer to.
MOST_BYTES = 5 << 20


def run(changes: Changes, number: int) -> Run:
    for found in changes.documents(RUNS, [str(number)]):
        return found
    raise pipelines.missing(number)


def record_run(
    changes: Changes,
    it: Run,
    event: events.PipelineEnded
    | events.PipelineRetried
    | events.PipelineSandboxesRemoved
    | events.PipelineStarted,
) -> Run:
    return changes.record_document(RUNS, it, [Fact(changes.now, event)], wake=True)


def record(changes: Changes, it: Stage, facts: list[Fact], caused_by: str | None = None) -> Stage:
    return changes.record_document(STEPS, it, facts, caused_by, wake=False)


def read(database: Database, digest: str) -> bytes:
    return b"".join(blobs.read(database, digest))


def follow(changes: Changes, ended: Iterable[Job]) -> None:
    """End the steps of these jobs. The trials of a Tuning step end with their experiment."""
    jobs = {str(job.step): job for job in ended if job.trial is None}
    stages = [
        s for s in changes.documents(STEPS, jobs) if s.state == "running" and s.job == jobs[s.id].id
    ]
    if not stages:
        return
    plans = pipelines.plans(changes.database, [stage.id for stage in stages])
    firsts = entry.submissions(changes.database, [jobs[stage.id].number for stage in stages])
    for stage in stages:
        job, step = jobs[stage.id], plans[stage.id].step
        if job.state is SUCCEEDED:
            work = entry.spec_of(firsts[job.number]).work
            event = _result(changes, step, job, changes.outcomes[job.id], work is not None)
            if work and work.type == "RegisterModel" and isinstance(event, events.StepSucceeded):
                request = json.decode(work.request)
                sent = work.approval or request.get("ModelApprovalStatus")
                registry.register(changes, run(changes, stage.pipeline), stage, request, sent)
            facts = [Fact(changes.now, event)]
        else:
            facts = decisions.lose(stage, step.retries, job, changes.now)
        record(changes, stage, facts, event_id(job, job.version))
        changes.stirred_runs.add(stage.pipeline)


def _result(
    changes: Changes, step: Step, job: Job, outcome: Outcome, has_work: bool
) -> events.StepSucceeded | events.StepFailed:
    files = {f.name: f for f in outcome.files if f.digest and (f.size or 0) <= MOST_BYTES}
    result = bytes(outcome.result)
    for file in (f for f in files.values() if f.role == "result"):
        with suppress(NotFound):
            result = read(changes.database, str(file.digest))
    try:
        done = json.decode(result, type=Done) if has_work else Done(Raw(b'{"Result":%b}' % result))
        properties = json.decode(done.properties, type=dict) | {"JobId": job.id}
        if large := files.get(done.result_file or ""):
            properties["Result"] = json.decode(read(changes.database, str(large.digest)))
    except (DecodeError, NotFound) as error:
        return events.StepFailed(f"job {job.id} gave a result that is not a step's: {error}")
    if done.cached is not None:
        return _reuse(changes, job, done.cached)
    documents = {}
    for wanted in step.property_files:
        if wanted.file_name not in files:
            return events.StepFailed(
                f"job {job.id} left no property file {wanted.file_name} of up to "
                f"{MOST_BYTES >> 20} MiB"
            )
        documents[wanted.name] = str(files[wanted.file_name].digest)
    return events.StepSucceeded(Raw(json.encode(properties)), documents, done.inputs, done.outputs)


def _reuse(changes: Changes, job: Job, id: str) -> events.StepSucceeded | events.StepFailed:
    """The earlier step may have been reset since, and the log still has what it gave."""
    work = entry.spec_of(entry.submissions(changes.database, [job.number])[job.number]).work
    offered = [each for each in (work.candidates if work else ()) if each.step == id]
    for event in reversed(
        log.read_stream(changes.database, events.STEP_PREFIX + id) if offered else []
    ):
        made = event.fact.data
        if isinstance(made, events.StepSucceeded) and any(
            (made.inputs, made.outputs) == (each.inputs, each.outputs) for each in offered
        ):
            return replace(made, cached=id)
    return events.StepFailed(
        f"job {job.id} took the result of step {id!r}, which it was not offered"
    )
