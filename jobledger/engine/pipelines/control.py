"""Starting, stopping and retrying runs. A large graph takes many transactions for each."""

import base64
import os
from collections.abc import Sequence
from functools import cache, partial

from msgspec import json
from msgspec.structs import replace

from jobledger.domain import retention
from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions as job_decisions
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FINAL
from jobledger.domain.ledger import inherited
from jobledger.domain.pipeline import decisions, events, graph, translation
from jobledger.domain.pipeline.definition import Step
from jobledger.domain.pipeline.preflight import preflight
from jobledger.domain.pipeline.state import Run, Stage, begin_run, begin_stage
from jobledger.domain.site.description import UNDESCRIBED, Description
from jobledger.engine import consequences, entry, keys
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.experiments import steering, trials
from jobledger.engine.messages import CHUNK, LocalFiles, Submission
from jobledger.engine.pipelines import driver, stages
from jobledger.engine.pipelines.messages import Kickoff, Redo
from jobledger.engine.retention import naming
from jobledger.engine.submit import Submitter
from jobledger.projections import pipelines, removals, settings
from jobledger.projections.pipelines import RUNS, STEPS
from jobledger.store import environments, sandboxes
from jobledger.store.database import Database

_NO_FILES = LocalFiles()


def _described(database: Database, site: str | None) -> Description:
    site = site or settings.policy(database)[0].default_site
    return settings.site(database, site).description if site else UNDESCRIBED


def start(database: Database, submitter: Submitter, kickoff: Kickoff) -> int:
    definition, owner = kickoff.definition, kickoff.context.user
    checked = graph.Graph(definition)
    graph.refuse(checked.problems + checked.obstacles)
    values = graph.bind(definition.parameters, kickoff.parameters)
    # The fence is the server's doing, and no part of what was asked.
    placement = replace(kickoff.placement, fence=None)
    digest = keys.digest(kickoff.key, definition, values, placement, sorted(kickoff.files.items()))
    earlier = partial(keys.earlier, database, RUNS, owner, kickoff.key, digest)
    # A repeat gets its answer even if the checks have changed their minds since.
    if (found := earlier()) and found.is_whole:
        return found.number
    site_at, directory = cache(partial(_described, database)), kickoff.context.directory
    graph.refuse(preflight(definition, values, kickoff.placement, site_at, directory))
    context = submitter.record_context(kickoff.context)
    naming.announce(database, (step.spec for step in definition.steps))
    steps = _vetted(submitter, kickoff, context)
    plans = [
        events.StepPlanned(
            step, needs, tuple(dependants), referred, kickoff.files.get(n, _NO_FILES).sandbox
        )
        for n, (step, needs, dependants, referred) in enumerate(
            zip(steps, checked.needs, checked.dependants(), checked.referred, strict=True)
        )
    ]
    execution = base64.b32encode(os.urandom(10)).decode().lower()[:12]
    created = events.PipelineCreated(
        definition.name or "pipeline", execution, owner, context, len(steps), values,
        kickoff.placement, definition.origin, kickoff.key, digest,
    )  # fmt: skip

    def store(number: int, first: int, changes: Changes) -> int:
        run = stages.run(changes, number) if number else earlier()
        if run is None:
            fact = Fact(changes.now, created)
            run = begin_run(pipelines.last_number(database, RUNS.name) + 1, fact)
            changes.begin_document(RUNS, run, fact, wake=True)
        elif changes.documents(STEPS, [f"{run.number}.{first}"]):
            return run.number  # Another start with this key has stored these steps.
        if run.state != "starting":
            raise Refused(f"pipeline {run.number} was stopped while it started")
        chunk = plans[first : first + CHUNK]
        for place, plan in enumerate(chunk, first):
            stage = begin_stage(run.number, place, fact := Fact(changes.now, plan))
            changes.begin_document(STEPS, stage, fact, wake=False)
        names = {plan.sandbox for plan in chunk}.union(
            *(naming.stored_sandboxes(plan.step.spec) for plan in chunk)
        )
        sandboxes.mark_assigned(database, {(owner, name) for name in names if name})
        if first + CHUNK >= len(plans):
            _keep_environment(database, run, steps, kickoff.environment)
            stages.record_run(changes, run, events.PipelineStarted())
        return run.number

    number, caused_by = 0, command_id("pipeline")
    for first in range(0, len(plans), CHUNK):
        number = decide(database, caused_by, partial(store, number, first))
    return number


def _vetted(submitter: Submitter, kickoff: Kickoff, context: str) -> list[Step]:
    """Put the jobs that are known already through sanity. Their scripts' texts become blobs."""
    steps, placement = list(kickoff.definition.steps), kickoff.placement
    specs: dict[int, Spec] = {}
    for place, step in enumerate(steps):
        if step.type == "Job":
            specs[place] = translation.job(step, json.decode(step.arguments), placement, None)
        elif step.plan is not None:
            plan = steering.checked(translation.plan(step, json.decode(step.arguments), placement))
            specs[place] = plan.trial or Spec()
    files = {n: kickoff.files[place] for n, place in enumerate(specs) if place in kickoff.files}
    submission = Submission(list(specs.values()), kickoff.context, files)
    problems = []
    for place, checked in zip(specs, submitter.vet(submission, context), strict=True):
        step, script = steps[place], entry.spec_of(checked.submitted).script
        problems += [f"step {step.name}: {problem.message}" for problem in checked.problems]
        if checked.submitted.owner != kickoff.context.user:
            problems.append(f"step {step.name}: its job belongs to whoever starts the pipeline")
        if script and step.plan and step.plan.trial:
            plan = replace(step.plan, trial=replace(step.plan.trial, script=script))
            steps[place] = replace(step, plan=plan)
        elif script and step.job:
            steps[place] = replace(step, job=replace(step.job, script=script))
    graph.refuse(problems)
    return steps


def _inherited_names(steps: Sequence[Step]) -> set[str]:
    return {name for step in steps if (spec := step.spec) for name in spec.inherit_env}


def _keep_environment(
    database: Database, run: Run, steps: Sequence[Step], given: dict[str, str]
) -> None:
    if names := _inherited_names(steps):
        environments.put(database, driver.environment_key(run.number), inherited(names, given))


def stop(database: Database, number: int, reason: str | None) -> None:
    why = f"pipeline {number} was stopped" + (f": {reason}" if reason else "")

    def use_case(after: int, changes: Changes) -> int | None:
        run = stages.run(changes, number)
        if run.state in ("starting", "running"):
            driver.end(changes, run, events.PipelineEnded("stopped", reason))
        with_jobs = pipelines.in_turn(database, number, "running", CHUNK)
        due = pipelines.in_turn(database, number, "due", CHUNK, after)
        running = [stage for stage in with_jobs + due if stage.state == "running"]
        if run.state in ("succeeded", "failed") and not (running or after):
            raise Refused(f"pipeline {number} has already {run.state}")
        changes.load(stage.job for stage in running if stage.job)
        for stage in running:
            _cancel(changes, stage, why)
        consequences.settle(changes)
        if len(with_jobs) < CHUNK and len(due) < CHUNK:
            return None
        return due[-1].number + 1 if due else max(after, 1)

    after: int | None = 0
    while after is not None:
        after = decide(database, command_id("pipeline"), partial(use_case, after))


def _cancel(changes: Changes, stage: Stage, why: str) -> None:
    stages.record(changes, stage, [Fact(changes.now, events.StepCancelled(why))])
    if stage.job and (job := changes.jobs[stage.job]).state not in FINAL:
        changes.record(job, job_decisions.cancel(job, why, changes.now))
    if stage.experiment and (it := trials.experiment(changes, stage.experiment)).state == "running":
        steering.stop(changes, it, why)


def retry(database: Database, redo: Redo) -> None:
    number = redo.pipeline
    [run] = RUNS.load(database, [str(number)])
    if not run.is_whole:
        raise Refused(f"pipeline {number} never had all its steps stored: start it again")
    found: list[Stage] = []
    plans: list[events.StepPlanned] = []
    while page := pipelines.page(database, number, len(found) - 1, CHUNK):
        planned = pipelines.plans(database, [stage.id for stage in page])
        found, plans = found + page, plans + [planned[stage.id] for stage in page]
    start = _start_of(run, found, redo)
    steps = [plan.step for plan in plans]
    if _inherited_names(steps) and redo.user != run.created.owner:
        raise Refused(
            f"pipeline {number} ran with {run.created.owner}'s environment, which is not kept: "
            f"only {run.created.owner} can retry it"
        )
    if _inherited_names(steps) and not redo.environment:
        raise BadInput(
            f"pipeline {number} inherits variables, which are not kept: give them as `environment`"
        )
    resets = decisions.resets(found, plans, start)

    def use_case(first: int, changes: Changes) -> None:
        gone = removals.last(database, run.stream, events.PipelineSandboxesRemoved)
        retention.require_sandboxes(gone, f"pipeline {number}", "start it again")
        chunk = dict(resets[first : first + CHUNK])
        current = changes.documents(STEPS, [found[place].id for place in chunk])
        now = stages.run(changes, number)
        if now.version != run.version or current != [found[place] for place in chunk]:
            raise Refused(f"somebody else is retrying pipeline {number}")
        for stage in current:
            stages.record(changes, stage, [Fact(changes.now, chunk[stage.number])])
        if first + CHUNK >= len(resets):
            _keep_environment(database, run, steps, redo.environment)
            stages.record_run(changes, now, events.PipelineRetried(redo.start, redo.reason))

    caused_by = command_id("pipeline")
    for first in range(0, len(resets) or 1, CHUNK):
        decide(database, caused_by, partial(use_case, first))


def _start_of(run: Run, found: Sequence[Stage], redo: Redo) -> int | None:
    if run.state == "running" or any(stage.state == "running" for stage in found):
        raise Refused(f"pipeline {run.number} has steps that run: wait for them, or stop it")
    if redo.start is None:
        if run.state == "succeeded":
            raise Refused(f"pipeline {run.number} has succeeded: name a step with --from")
        return None
    for stage in found:
        if stage.name == redo.start:
            if stage.state == "skipped":
                raise Refused(
                    f"step {stage.name} was skipped, as {stage.reason}: begin from that one"
                )
            return stage.number
    raise NotFound(f"pipeline {run.number} has no step {redo.start!r}")
