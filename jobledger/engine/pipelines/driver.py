"""Moving a run on: telling steps of those that ended, and beginning those that are ready."""

import hashlib
from functools import partial
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Event, Fact
from jobledger.domain.experiment.events import ExperimentStarted
from jobledger.domain.job.events import OutputRemoved
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FAILED
from jobledger.domain.job.work import Candidate
from jobledger.domain.pipeline import decisions, events, graph, preflight, references, translation
from jobledger.domain.pipeline.state import Run, Stage
from jobledger.domain.quantities import SECOND
from jobledger.engine import consequences, stories
from jobledger.engine.access import vetting
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.experiments import steering
from jobledger.engine.messages import CHUNK, LocalFiles, Submission
from jobledger.engine.pipelines import registry, stages
from jobledger.engine.pipelines.scope import StepScope, TimelessScope, resource_name
from jobledger.engine.submit import Submitter
from jobledger.projections import experiments, pipelines, removals, settings
from jobledger.projections.pipelines import STEPS
from jobledger.store import environments
from jobledger.store.database import Database

#: A step costs about as much as this many jobs do, in a transaction.
_BUDGET = CHUNK // 2
#: Looking at more is one more round of queries, and costs as much as this many steps.
_ROUND = 10


def environment_key(pipeline: int) -> int:
    """Private variables are kept by a job's number. Experiments have the small negatives."""
    return -(1 << 40) - pipeline


def executor_at(database: Database, site: str | None) -> str:
    site = site or settings.policy(database)[0].default_site
    return (site and settings.site(database, site).executor) or "local"


def advance(database: Database, submitter: Submitter, number: int) -> bool:
    """Do a transaction's worth. True if anything moved."""
    use_case = partial(_advance, submitter, number)
    return decide(database, command_id("pipeline"), use_case)


def _advance(submitter: Submitter, number: int, changes: Changes) -> bool:
    run = stages.run(changes, number)
    return run.state == "running" and _Advance(changes, submitter, run).play()


def end(changes: Changes, run: Run, event: events.PipelineEnded) -> Run:
    environments.drop(changes.database, [environment_key(run.number)])
    return stages.record_run(changes, run, event)


class _Advance:
    def __init__(self, changes: Changes, submitter: Submitter, run: Run) -> None:
        self._changes, self._submitter, self._run = changes, submitter, run
        self._database, self._now = changes.database, changes.now
        self._budget, self._has_moved = _BUDGET, False
        #: Steps whose jobs are to be submitted, each with its first events and its cache key.
        self._starting: list[tuple[Stage, list[Fact], Spec, str | None, str | None]] = []

    def play(self) -> bool:
        changes, number = self._changes, self._run.number
        due = pipelines.in_turn(self._database, number, "due", _BUDGET)
        for stage in due:
            changes.remember(STEPS, stage.stream, stage)
        while due and self._budget > 0 and self._run.state == "running":
            plans = pipelines.plans(self._database, [stage.id for stage in due])
            self._budget -= _ROUND
            due = [after for stage in due for after in self._serve(stage, plans[stage.id])]
        if self._starting and self._run.state == "running":
            self._submit()
        elif self._run.state == "running":
            self._end_if_done()
        consequences.settle(changes)
        return self._has_moved

    def _record(self, stage: Stage, *happened: Event) -> Stage:
        self._has_moved = True
        return stages.record(self._changes, stage, [Fact(self._now, each) for each in happened])

    def _serve(self, stage: Stage, plan: events.StepPlanned) -> list[Stage]:
        """Gives the steps that have become due by it."""
        if self._budget <= 0 or self._run.state != "running":
            return []
        self._budget -= 1
        if stage.state == "waiting":
            try:
                stage = self._begin(stage, plan)
            except (BadInput, Refused) as error:
                stage = self._record(stage, events.StepFailed(str(error)))
        elif stage.state == "running":
            stage = self._look_at_experiment(stage)
        is_over = stage.state in ("succeeded", "skipped")
        return self._pass_on(stage, plan) if is_over and stage.turn else []

    def _pass_on(self, stage: Stage, plan: events.StepPlanned) -> list[Stage]:
        numbers = plan.dependants[stage.told : stage.told + max(self._budget, 1)]
        self._budget -= len(numbers)
        cause, due = f"{stage.stream}@{stage.version}", []
        for other in self._changes.documents(STEPS, [f"{stage.pipeline}.{n}" for n in numbers]):
            facts = decisions.hear(other, stage, self._now)
            if facts and (other := stages.record(self._changes, other, facts, cause)).turn:
                due.append(other)
        self._record(stage, events.StepPassedOn(len(numbers)))
        return due

    def _begin(self, stage: Stage, plan: events.StepPlanned) -> Stage:
        step, run = plan.step, self._run
        ids = [f"{run.number}.{number}" for number in plan.referred.values()]
        referred = {each.name: each for each in self._changes.documents(STEPS, ids)}
        scope = partial(StepScope, self._database, run, stage, referred, self._now)
        seen: dict[str, Any] = {}
        arguments = references.resolve(json.decode(step.arguments), scope(), seen)
        first: list[Event] = [events.StepResolved(Raw(json.encode(seen)))] if seen else []
        if step.type == "Condition":
            outcome = all(map(references.holds, arguments["Conditions"]))
            decided = events.StepDecided(outcome), _succeeded({"Outcome": outcome})
            return self._record(stage, *first, *decided)
        if step.type == "Fail":
            reason = references.text(arguments.get("ErrorMessage") or "the pipeline chose to fail")
            stage = self._record(stage, *first, events.StepFailed(reason))
            ended = events.PipelineEnded("failed", f"step {stage.name}: {reason}")
            self._run = end(self._changes, run, ended)
            return stage
        if step.type == "Tuning":
            return self._tune(stage, plan, arguments, first)
        if step.type == "RegisterModel":
            registry.group_and_approval(arguments)
        if step.type in ("Model", "RegisterModel") and not self._is_on_sagemaker():
            return self._describe(stage, arguments, first)
        spec = self._job(stage, plan, arguments, referred)
        if step.type == "RegisterModel" and spec.work:
            lesser = registry.demotion(self._changes, run, arguments)
            spec = replace(spec, work=replace(spec.work, approval=lesser))
        key = None
        if step.is_cached and spec.work:
            timeless = TimelessScope(*scope.args)
            key = self._key(
                plan, references.resolve(json.decode(step.arguments), timeless, {}), referred
            )
            spec = replace(
                spec, work=replace(spec.work, candidates=self._candidates(stage, plan, key))
            )
        self._starting.append((stage, [Fact(self._now, e) for e in first], spec, key, plan.sandbox))
        return stage

    def _is_on_sagemaker(self) -> bool:
        return executor_at(self._database, self._run.created.placement.site) == "sagemaker"

    def _check(self, spec: Spec) -> None:
        """Again, now that every reference has its value."""
        if spec.work:
            executor = executor_at(self._database, next(iter(spec.sites), None))
            graph.refuse(preflight.problems(spec, executor))

    def _describe(self, stage: Stage, request: dict[str, Any], first: list[Event]) -> Stage:
        """Away from SageMaker, a model is only a record."""
        name = resource_name(self._run, stage)
        stage = self._record(stage, *first)
        if stage.type == "Model":
            made = {"ModelName": name, "ModelArn": f"jobledger:model/{name}"}
        else:
            model = registry.register(self._changes, self._run, stage, request)
            arn = f"jobledger:model-package/{model.family}/{model.edition}"
            made = {"ModelPackageArn": arn, "ModelPackageVersion": model.edition}  # type: ignore[dict-item]
            made |= {"ModelPackageStatus": "Completed", "ModelApprovalStatus": model.approval}
        return self._record(stage, _succeeded(request | made))

    def _job(
        self,
        stage: Stage,
        plan: events.StepPlanned,
        arguments: dict[str, Any],
        referred: dict[str, Stage],
    ) -> Spec:
        run = self._run
        models = (each.result for each in referred.values() if each.type == "Model")
        model = next((result.properties for result in models if result), None)
        name = resource_name(run, stage)
        spec = translation.job(plan.step, arguments, run.created.placement, model, name)
        self._check(spec)
        vetting.amounts(spec)
        labels = (spec.labels or {}) | {"pipeline": str(run.number), "step": stage.name}
        start = stage.retry_at or spec.start_after
        return replace(spec, name=spec.name or stage.name, labels=labels, start_after=start)

    def _key(self, plan: events.StepPlanned, arguments: Any, referred: dict[str, Stage]) -> str:
        """One owner's results are no other's, and a result at one site may not be at another."""
        step, created = plan.step, self._run.created
        models = [r.result.properties for r in referred.values() if r.type == "Model" and r.result]
        parts = (
            created.owner, created.placement, step.type, arguments, step.job, step.property_files,
            plan.sandbox, models, created.context if step.type == "Job" else None,
        )  # fmt: skip
        encoded = json.encode(parts, order="deterministic")
        for place, model in enumerate(models if step.type == "Transform" else ()):
            # A model is named anew in each run. What it is made of stays in the key.
            if created.execution in (name := json.decode(model).get("ModelName", "")):
                encoded = encoded.replace(f'{name}"'.encode(), b'<model %d>"' % place)
        return hashlib.sha256(encoded).hexdigest()

    def _candidates(
        self, stage: Stage, plan: events.StepPlanned, key: str
    ) -> tuple[Candidate, ...]:
        expiry = plan.step.cache_expiry
        since = 0 if expiry is None else self._now - round(expiry * SECOND)
        found = [] if stage.is_forced else pipelines.candidates(self._database, key, since)
        return tuple(
            Candidate(each.id, each.result.inputs, each.result.outputs)
            for each in found
            if each.result
            and not removals.last(self._database, f"{STREAM_PREFIX}{each.job}", OutputRemoved)
        )

    def _tune(
        self, stage: Stage, plan: events.StepPlanned, arguments: dict[str, Any], first: list[Event]
    ) -> Stage:
        created = self._run.created
        wanted = steering.checked(translation.plan(plan.step, arguments, created.placement))
        started = ExperimentStarted(wanted, created.owner, created.context, plan.sandbox, stage.id)
        experiment = steering.begin_in(self._changes, started, self._environment())
        self._changes.save_rows()
        return self._record(stage, *first, events.StepStarted(experiment=experiment.number))

    def _look_at_experiment(self, stage: Stage) -> Stage:
        assert stage.experiment is not None
        experiment, _ = experiments.standing(self._database, stage.experiment)
        if experiment.state == "running":
            return stage
        said = f"experiment {experiment.number}"
        if experiment.state == "stopped":
            return self._record(
                stage, events.StepCancelled(f"{said} was stopped: {experiment.reason}")
            )
        if not (best := experiments.best(self._database, experiment.number, 50)):
            return self._record(stage, events.StepFailed(f"no trial of {said} gave a result"))
        made = translation.tuning_properties(experiment.number, experiment.plan, best)
        return self._record(stage, _succeeded(made))

    def _environment(self) -> dict[str, str]:
        key = environment_key(self._run.number)
        return environments.get(self._database, [key]).get(key, {})

    def _submit(self) -> None:
        """Those that a limit on the queue keeps out stay due."""
        changes, context = self._changes, self._run.created.context
        specs = [spec for _, _, spec, _, _ in self._starting]
        submission = Submission(
            specs,
            stories.context(self._database, context),
            {n: LocalFiles(each[4]) for n, each in enumerate(self._starting) if each[4]},
            self._environment() if any(spec.inherit_env for spec in specs) else {},
        )
        marks = [{"step": stage.id} for stage, *_ in self._starting]
        changes.flush()
        try:
            jobs = self._submitter.submit_for(changes, submission, context, marks)
        except Refused:
            return
        for (stage, first, _, key, _), job in zip(self._starting, jobs, strict=False):
            stage = stages.record(changes, stage, first)
            self._record(stage, events.StepStarted(job.id, None, key))
            if job.state is FAILED:
                changes.ended[job.id] = job

    def _end_if_done(self) -> None:
        database, number = self._database, self._run.number
        self._changes.save_rows()
        if any(pipelines.in_turn(database, number, turn, 1) for turn in ("running", "due")):
            return
        self._has_moved, ended = True, events.PipelineEnded("succeeded")
        for stage in pipelines.unsuccessful(database, number, 1):
            ended = events.PipelineEnded("failed", f"step {stage.name}: {stage.reason}")
        self._run = end(self._changes, self._run, ended)


def _succeeded(properties: dict[str, Any]) -> events.StepSucceeded:
    return events.StepSucceeded(Raw(json.encode(properties)))
