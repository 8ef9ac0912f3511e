"""Recording what happens to trials, in the transaction that it happens in."""

from collections.abc import Iterable, Sequence
from functools import partial

from jobledger.domain import retention
from jobledger.domain.errors import NotFound
from jobledger.domain.event import Fact
from jobledger.domain.experiment import decisions as experiment_decisions
from jobledger.domain.experiment.events import EXPERIMENT_PREFIX, ExperimentSandboxesRemoved
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.job import decisions as job_decisions
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.reports import End
from jobledger.domain.job.state import FINAL, Job
from jobledger.domain.trial import decisions
from jobledger.domain.trial.events import Metrics
from jobledger.domain.trial.state import Trial
from jobledger.engine.changes import Changes
from jobledger.projections import experiments, removals
from jobledger.projections.experiments import EXPERIMENTS, TRIALS

#: A trial's job is held with this reason, which `why` shows.
_TURN = "it is a trial that waits for its turn: see `jobledger experiment show {}`"


def experiment(changes: Changes, number: int) -> Experiment:
    for found in changes.documents(EXPERIMENTS, [str(number)]):
        return found
    raise experiments.missing(number)


def trial(changes: Changes, id: str) -> Trial:
    for found in changes.documents(TRIALS, [id]):
        return found
    raise NotFound(f"there is no trial {id}")


def require_sandboxes(changes: Changes, number: int) -> None:
    stream = f"{EXPERIMENT_PREFIX}{number}"
    gone = removals.last(changes.database, stream, ExperimentSandboxesRemoved)
    retention.require_sandboxes(gone, f"experiment {number}", "start a new one")


def record_experiment(changes: Changes, it: Experiment, facts: list[Fact]) -> Experiment:
    return changes.record_document(EXPERIMENTS, it, facts, wake=True)


def record(changes: Changes, it: Trial, facts: list[Fact], caused_by: str | None = None) -> Trial:
    return changes.record_document(TRIALS, it, facts, caused_by, wake=False)


def report(
    changes: Changes,
    it: Trial,
    attempt: int | None,
    steps: Sequence[Metrics],
    final: Metrics | None,
    may_stop: bool,
) -> Trial:
    """Record metrics, and stop the trial and its job if the rule for that says so."""
    plan, now = experiment(changes, it.experiment).plan, changes.now
    if plan.early_stop:
        changes.save_rows()
    peers = partial(experiments.checkpoints, changes.database, it)
    facts, verdict = decisions.report(it, plan, attempt, steps, final, peers, now)
    it = record(changes, it, facts)
    if verdict and may_stop:
        it = record(changes, it, decisions.stop_early(it, verdict, now))
        cancel_job(changes, it, f"its trial was stopped early: {verdict}")
    return it


def cancel_job(changes: Changes, it: Trial, reason: str) -> None:
    if it.job is not None:
        changes.load([it.job])
        if (job := changes.jobs[it.job]).state not in FINAL:
            facts = job_decisions.cancel(job, reason, changes.now)
            changes.record(job, facts, f"{it.stream}@{it.version}")


def take_result(changes: Changes, job: Job, end: End) -> None:
    """What a function returns is its final metric."""
    if end.cause is None and (final := decisions.returned(end.outcome.result)):
        report(changes, trial(changes, str(job.trial)), end.attempt, (), final, may_stop=False)


def follow(changes: Changes, ended: Iterable[Job]) -> None:
    """End the trials of these jobs."""
    jobs = {str(job.trial): job for job in ended}
    for it in changes.documents(TRIALS, jobs):
        job, plan = jobs[it.id], experiment(changes, it.experiment).plan
        facts = decisions.follow(it, plan, job, changes.now)
        record(changes, it, facts, f"{STREAM_PREFIX}{job.id}@{job.version}")
        changes.stirred.add(it.experiment)


def reopen(changes: Changes, job: Job, reason: str | None) -> list[Fact]:
    """A trial whose job is run again waits for room. Gives the events that hold that job."""
    it = trial(changes, str(job.trial))
    record(changes, it, decisions.rerun(it, reason, changes.now))
    whole = experiment(changes, it.experiment)
    if whole.state == "finished":
        why = f"trial {it.number} is to be run again"
        record_experiment(changes, whole, experiment_decisions.resume(whole, why, changes.now))
    changes.stirred.add(it.experiment)
    return job_decisions.held(_TURN.format(it.experiment), changes.now)
