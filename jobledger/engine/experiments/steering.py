"""Starting, changing, stopping and resuming experiments."""

import os
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.experiment import decisions
from jobledger.domain.experiment.events import ExperimentStarted
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.experiment.state import Experiment, begin
from jobledger.domain.job.state import CANCELLED, FAILED
from jobledger.domain.ledger import inherited
from jobledger.domain.trial import decisions as trial_decisions
from jobledger.domain.trial.state import Trial
from jobledger.engine import consequences, entry, keys
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.experiments import trials, tuners
from jobledger.engine.experiments.driver import environment_key, job_of
from jobledger.engine.experiments.messages import Launch, Steering
from jobledger.engine.messages import Submission
from jobledger.engine.retention import naming
from jobledger.engine.submit import Submitter
from jobledger.projections import experiments
from jobledger.projections.experiments import EXPERIMENTS
from jobledger.store import environments, sandboxes
from jobledger.store.database import Database


def checked(plan: Plan) -> Plan:
    """With a seed, if it had none."""
    if decisions.check(plan).tuner.seed is None:
        plan = replace(plan, tuner=replace(plan.tuner, seed=int.from_bytes(os.urandom(4)) >> 1))
    tuners.check(plan)
    return plan


def start(database: Database, submitter: Submitter, launch: Launch) -> Experiment:
    plan, owner = checked(launch.plan), launch.context.user
    digest = keys.digest(launch.key, launch.plan, launch.files)
    naming.announce(database, [plan.trial])
    context = submitter.record_context(launch.context)
    event = ExperimentStarted(plan, owner, context, launch.files.sandbox, None, launch.key, digest)
    problems = ""
    if plan.trial is not None:
        sample = job_of(begin(0, Fact(0, event)), 0, Raw(b"{}"))
        [found] = submitter.vet(Submission([sample], launch.context, {0: launch.files}), context)
        problems = "; ".join(problem.message for problem in found.problems)
        owner = str(found.submitted.owner)
        # A script's text is a blob by now, and stays out of the log.
        script = entry.spec_of(found.submitted).script
        event = replace(
            event, owner=owner, plan=replace(plan, trial=replace(plan.trial, script=script))
        )

    def use_case(changes: Changes) -> Experiment:
        # A repeat gets its answer even if the checks have changed their minds since.
        if earlier := keys.earlier(database, EXPERIMENTS, owner, launch.key, digest):
            return earlier
        if problems:
            raise Refused(f"the experiment's trials would fail their sanity checks: {problems}")
        return begin_in(changes, event, launch.environment)

    return decide(database, command_id("experiment"), use_case)


def begin_in(changes: Changes, event: ExperimentStarted, environment: dict[str, str]) -> Experiment:
    database, fact = changes.database, Fact(changes.now, event)
    experiment = begin(experiments.last_number(database) + 1, fact)
    changes.begin_document(EXPERIMENTS, experiment, fact, wake=True)
    names = event.sandbox, *naming.stored_sandboxes(event.plan.trial)
    sandboxes.mark_assigned(database, {(event.owner, name) for name in names if name})
    _keep_environment(database, experiment, environment)
    return experiment


def _keep_environment(database: Database, experiment: Experiment, given: dict[str, str]) -> None:
    if (spec := experiment.plan.trial) and spec.inherit_env:
        variables = inherited(spec.inherit_env, given)
        environments.put(database, environment_key(experiment.number), variables)


def steer(database: Database, asked: Steering) -> None:
    if "search_space" in asked.fields:
        plan = experiments.standing(database, asked.experiment)[0].plan
        tuners.check(replace(plan, search_space=asked.plan.search_space))

    def use_case(changes: Changes) -> None:
        experiment, progress = experiments.standing(database, asked.experiment)
        facts = decisions.change(
            experiment, asked.fields, asked.plan, progress.proposed, asked.reason, changes.now
        )
        experiment = trials.record_experiment(changes, experiment, facts)
        if asked.action == "stop":
            stop(changes, experiment, asked.reason)
        elif asked.action == "resume":
            _resume(changes, experiment, progress, asked)
        consequences.settle(changes)

    decide(database, command_id("experiment"), use_case)


def stop(changes: Changes, experiment: Experiment, reason: str | None) -> None:
    trials.record_experiment(changes, experiment, decisions.stop(experiment, reason, changes.now))
    why = f"experiment {experiment.number} was stopped" + (f": {reason}" if reason else "")
    open_trials = experiments.open_trials(changes.database, experiment.number)
    changes.load(trial.job for trial in open_trials if trial.job)
    for trial in open_trials:
        trial = trials.record(changes, trial, trial_decisions.cancel(trial, why, True, changes.now))
        trials.cancel_job(changes, trial, why)
    environments.drop(changes.database, [environment_key(experiment.number)])


def _resume(
    changes: Changes, experiment: Experiment, progress: decisions.Progress, asked: Steering
) -> None:
    database, spec = changes.database, experiment.plan.trial
    states = ("cancelled", "failed") if asked.reruns_failed else ("cancelled",)
    again = experiments.in_states(database, experiment.number, *states)
    again = [trial for trial in again if trial.is_interrupted or trial.state == "failed"]
    if experiment.state == "running" and not again:
        return
    trials.require_sandboxes(changes, experiment.number)
    if spec and spec.inherit_env and asked.user != experiment.owner:
        raise Refused(
            f"experiment {experiment.number} ran with {experiment.owner}'s environment, which is "
            f"not kept: only {experiment.owner} can resume it"
        )
    was_finished = experiment.state == "finished"
    facts = decisions.resume(experiment, asked.reason, changes.now)
    experiment = trials.record_experiment(changes, experiment, facts)
    _keep_environment(database, experiment, asked.environment)
    changes.load(trial.job for trial in again if trial.job)
    rerun = [trial for trial in again if _rerun(changes, trial, asked)]
    if (
        was_finished
        and not rerun
        and (done := decisions.completion(experiment, progress, changes.now))
    ):
        raise Refused(
            f"experiment {experiment.number} has nothing left to do, as {done}: raise that "
            "limit as you resume it"
        )


def _rerun(changes: Changes, trial: Trial, asked: Steering) -> bool:
    """A trial whose job succeeded, with no result, would only do the same again."""
    reason = asked.reason or f"experiment {trial.experiment} was resumed"
    if trial.job is None:
        trials.record(changes, trial, trial_decisions.rerun(trial, reason, changes.now))
        return True
    job = changes.jobs[trial.job]
    if job.state in (FAILED, CANCELLED) and not (job.needs.never_twice and job.started_at):
        spec = entry.spec_of(entry.submissions(changes.database, [job.number])[job.number])
        with suppress(Refused):
            changes.record(job, entry.reenter(changes, job, spec, reason, asked.environment))
            return True
    return False
