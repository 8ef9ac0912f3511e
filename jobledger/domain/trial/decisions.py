"""What reports, and the end of its job, do to a trial."""

from collections.abc import Sequence

from msgspec import json

from jobledger.domain.event import Fact
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.state import CANCELLED, FAILED, Job
from jobledger.domain.trial import events, stopping
from jobledger.domain.trial.events import Metrics
from jobledger.domain.trial.metrics import metrics_of, split
from jobledger.domain.trial.state import OPEN, Trial, afresh


def report(
    trial: Trial,
    plan: Plan,
    attempt: int | None,
    steps: Sequence[Metrics],
    final: Metrics | None,
    peers: stopping.Peers,
    now: int,
) -> tuple[list[Fact], str | None]:
    """The events, and why the trial should be stopped early, if it should."""
    if trial.state not in OPEN:
        return [], None
    facts, verdict = [], None
    if steps:
        values, others = zip(*(split(each, plan.metric) for each in steps), strict=True)
        keys = dict.fromkeys(key for each in others for key in each)
        columns = {key: tuple([each.get(key) for each in others]) for key in keys}
        so_far = trial if trial.attempt == attempt else afresh(trial, attempt)
        checkpoints, verdict = stopping.review(plan, so_far, values, peers)
        facts.append(Fact(now, events.TrialReported(values, columns, checkpoints), attempt))
    if final is not None:
        facts.append(Fact(now, events.TrialMeasured(*split(final, plan.metric)), attempt))
    # Stopping a trial that has its result saves nothing.
    is_done = final is not None or (trial.has_final and trial.attempt == attempt)
    return facts, None if is_done else verdict


def returned(result: bytes) -> Metrics | None:
    """The final metric in what a function returned."""
    return metrics_of(json.decode(result))


def conclude(trial: Trial, plan: Plan, attempt: int | None, now: int) -> list[Fact]:
    """End a trial whose code ran to its end. Only a finite final metric is a result."""
    if trial.state not in OPEN:
        return []
    if not trial.has_final or trial.attempt != attempt:
        return fail(trial, "it reported no final metric", now)
    if trial.final is not None:
        return [Fact(now, events.TrialSucceeded(trial.final, plan.score(trial.final)))]
    reason = f"its final metric {plan.metric!r} is missing, or not a finite number"
    return fail(
        trial, reason + (f"; it has {', '.join(trial.others)}" if trial.others else ""), now
    )


def follow(trial: Trial, plan: Plan, job: Job, now: int) -> list[Fact]:
    """End a trial as its job did."""
    if job.state is FAILED:
        return fail(trial, f"job {job.id} failed: {job.message}", now)
    if job.state is CANCELLED:
        return cancel(trial, job.message, False, now)
    return conclude(trial, plan, job.attempt, now)


def stop_early(trial: Trial, reason: str, now: int) -> list[Fact]:
    return [Fact(now, events.TrialStoppedEarly(reason))] if trial.state in OPEN else []


def fail(trial: Trial, reason: str, now: int) -> list[Fact]:
    return [Fact(now, events.TrialFailed(reason))] if trial.state in OPEN else []


def cancel(trial: Trial, reason: str | None, is_interrupted: bool, now: int) -> list[Fact]:
    cancelled = events.TrialCancelled(reason, is_interrupted)
    return [Fact(now, cancelled)] if trial.state in OPEN else []


def rerun(trial: Trial, reason: str | None, now: int) -> list[Fact]:
    is_over = trial.state not in (*OPEN, "succeeded")
    return [Fact(now, events.TrialRerun(reason))] if is_over else []


def release(trial: Trial, now: int) -> list[Fact]:
    return [Fact(now, events.TrialReleased())] if trial.state == "pending" else []
