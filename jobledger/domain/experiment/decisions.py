"""What each command does to an experiment, and when it wants more trials."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Fact
from jobledger.domain.experiment import events
from jobledger.domain.experiment.plan import CHANGEABLE, MOST_AT_ONCE, Plan, problems
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.quantities import SECOND, format_duration

#: With no limit of its own, an experiment whose every trial fails would go on for ever.
_HOPELESS = 20


class Progress(Struct, frozen=True):
    """How an experiment's trials stand."""

    proposed: int = 0
    active: int = 0
    #: Those that wait for their turn to be run again.
    pending: int = 0
    best: float | None = None


def check(plan: Plan) -> Plan:
    if found := list(problems(plan)):
        raise BadInput("; ".join(found))
    return plan


def change(
    experiment: Experiment,
    fields: Sequence[str],
    values: Plan,
    next_trial: int,
    reason: str | None,
    now: int,
) -> list[Fact]:
    for name in set(fields).difference(CHANGEABLE):
        raise BadInput(f"an experiment's {name} cannot change: only {', '.join(CHANGEABLE)} can")
    plan = experiment.plan
    new = {name: getattr(values, name) for name in fields}
    new = {name: value for name, value in new.items() if value != getattr(plan, name)}
    check(replace(plan, **new))
    changed = events.ExperimentChanged(tuple(new), Plan(**new), next_trial, reason)
    return [Fact(now, changed)] if new else []


def stop(experiment: Experiment, reason: str | None, now: int) -> list[Fact]:
    if experiment.state == "finished":
        raise Refused(f"experiment {experiment.number} has already finished: {experiment.reason}")
    return [Fact(now, events.ExperimentStopped(reason))] if experiment.state == "running" else []


def resume(experiment: Experiment, reason: str | None, now: int) -> list[Fact]:
    return [] if experiment.state == "running" else [Fact(now, events.ExperimentResumed(reason))]


def completion(experiment: Experiment, progress: Progress, now: int) -> str | None:
    """Why it proposes no more trials, if it does not."""
    plan, best = experiment.plan, progress.best
    if plan.target is not None and best is not None and plan.score(best) <= plan.score(plan.target):
        return f"a trial reached the target of {plan.target:g}"
    if plan.max_trials is not None and progress.proposed >= plan.max_trials:
        return f"it has had its {plan.max_trials:,} trials"
    if plan.max_duration is not None and experiment.running_time(now) >= plan.max_duration * SECOND:
        return f"it has run for its {format_duration(plan.max_duration)}"
    is_unbounded = plan.trial and plan.max_trials is None and plan.max_duration is None
    ended = progress.proposed - progress.active - progress.pending
    if is_unbounded and best is None and ended >= _HOPELESS:
        return f"none of its first {ended} trials gave a result"
    return None


def room(experiment: Experiment, progress: Progress) -> int:
    """How many more trials may be active."""
    plan = experiment.plan
    if experiment.state != "running":
        return 0
    return max((plan.concurrency or (1 if plan.trial else MOST_AT_ONCE)) - progress.active, 0)


def wanted(experiment: Experiment, progress: Progress, now: int) -> int:
    """How many new trials to propose. Those that are to be run again go first."""
    if completion(experiment, progress, now):
        return 0
    count = max(room(experiment, progress) - progress.pending, 0)
    most = experiment.plan.max_trials
    return count if most is None else min(count, most - progress.proposed)


def finish(experiment: Experiment, progress: Progress, is_exhausted: bool, now: int) -> list[Fact]:
    """Trials that have begun are left to end."""
    if experiment.state != "running" or progress.active or progress.pending:
        return []
    reason = completion(experiment, progress, now)
    if is_exhausted and not reason:
        reason = "every point of the search space has been tried"
    return [Fact(now, events.ExperimentFinished(reason))] if reason else []
