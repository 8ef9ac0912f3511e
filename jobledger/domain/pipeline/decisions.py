"""What one step's end means for the next, when a fault is retried, and what a retry resets."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from jobledger.domain.event import Fact
from jobledger.domain.job.events import Cause
from jobledger.domain.job.state import CANCELLED, Job
from jobledger.domain.pipeline import events
from jobledger.domain.pipeline.definition import Retry
from jobledger.domain.pipeline.state import Stage
from jobledger.domain.quantities import SECOND

_NO_START = (Cause.SUBMISSION, Cause.STAGING)
#: The causes that stand for each of SageMaker's service faults.
FAULTS = {
    "SageMaker.JOB_INTERNAL_ERROR": (Cause.NODE, Cause.LOST, Cause.PREEMPTED),
    "SageMaker.CAPACITY_ERROR": (Cause.PREEMPTED, Cause.SUBMISSION),
    "SageMaker.RESOURCE_LIMIT": (Cause.SUBMISSION,),
    "Step.SERVICE_FAULT": (*_NO_START, Cause.LOST),
    "Step.THROTTLING": (Cause.SUBMISSION,),
}
_USUAL_RETRIES = 5


def _shuts_out(need: Stage, stage: Stage) -> str | None:
    if need.state == "skipped":
        return f"step {need.name} was skipped"
    branch = stage.branch
    if branch and branch.condition == need.name and need.outcome not in (None, branch.outcome):
        return f"the condition {need.name} was {str(need.outcome).lower()}"
    return None


def hear(stage: Stage, need: Stage, now: int) -> list[Fact]:
    """A step that it needs has succeeded, or was skipped."""
    if stage.state != "waiting":
        return []
    reason = _shuts_out(need, stage)
    return [Fact(now, events.StepSkipped(reason) if reason else events.StepUnblocked())]


def lose(stage: Stage, retries: Sequence[Retry], job: Job, now: int) -> list[Fact]:
    """Its job failed, or was cancelled."""
    if job.state is CANCELLED:
        return [Fact(now, events.StepCancelled(f"job {job.id} was cancelled"))]
    reason = f"job {job.id} failed: {job.message}"
    for retry in retries if not job.needs.never_twice else ():
        if not any(job.cause in FAULTS.get(fault, ()) for fault in retry.faults):
            continue
        at = now + round(
            min(retry.interval * retry.backoff ** min(stage.faults, 50), 86400) * SECOND
        )
        if retry.expiry is None:
            may_retry = stage.faults < (_USUAL_RETRIES if retry.most is None else retry.most)
        else:
            may_retry = at <= (stage.started_at or now) + retry.expiry * SECOND
        if may_retry:
            return [Fact(now, events.StepFaulted(reason, at))]
    return [Fact(now, events.StepFailed(reason))]


def resets(
    stages: Sequence[Stage], plans: Sequence[events.StepPlanned], start: int | None
) -> list[tuple[int, events.StepReset]]:
    """What a retry does to each step, those that come last first.

    In that order, a retry that is cut short leaves nothing standing on a step that was reset.
    """
    again: set[int] = set()
    found = []
    heard = [set(plan.dependants[: stage.told]) for stage, plan in zip(stages, plans, strict=True)]
    order = TopologicalSorter({place: plan.needs for place, plan in enumerate(plans)})
    for place in order.static_order():
        stage, needs = stages[place], plans[place].needs
        if stage.state == "skipped" and any(
            n not in again and _shuts_out(stages[n], stage) for n in needs
        ):
            continue
        unmet = sum(n in again or place not in heard[n] for n in needs)
        if place == start or stage.state in ("failed", "cancelled") or not again.isdisjoint(needs):
            again.add(place)
        if place in again or (stage.state == "waiting" and stage.unmet != unmet):
            is_same = (stage.state, stage.unmet, stage.faults) == ("waiting", unmet, 0)
            if place == start or not is_same:
                found.append((place, events.StepReset(unmet, place == start)))
    return found[::-1]
