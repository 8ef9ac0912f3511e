"""Stopping unpromising trials early: the median rule, and successive halving."""

from collections.abc import Callable, Sequence
from statistics import median

from jobledger.domain.experiment.plan import Plan, Stopping
from jobledger.domain.trial.state import Trial, bounded

#: The median of fewer is no verdict.
_FEWEST_PEERS = 3

#: Other trials' checkpoints at a step; if the flag is set, only those of trials that succeeded.
Peers = Callable[[int, bool], Sequence[float]]


def _is_checked(rule: Stopping, step: int) -> bool:
    if step < rule.first_step:
        return False
    if rule.name == "median":
        # Every step to 100, every tenth to 1,000 and so on, so that a long curve stays small.
        return step < 100 or step % 10 ** (len(str(step)) - 2) == 0
    rung = rule.first_step
    while rung < step:
        rung *= rule.factor
    return rung == step


def review(
    plan: Plan, trial: Trial, values: Sequence[float | None], peers: Peers
) -> tuple[dict[int, float], str | None]:
    """The checkpoints that these next reports reach, and why the trial must stop, if it must."""
    rule, verdict = plan.early_stop, None
    if rule is None:
        return {}, None
    checkpoints: dict[int, float] = {}
    total, finite = trial.total, trial.finite
    best = min((plan.score(v) for v in (trial.low, trial.high) if v is not None), default=None)
    for step, value in enumerate(values, trial.steps + 1):
        if value is not None:
            total, finite = bounded(total + value), finite + 1
            best = plan.score(value) if best is None else min(best, plan.score(value))
        if not _is_checked(rule, step):
            continue
        if rule.name == "halving":
            checkpoints |= {} if value is None else {step: value}
            verdict = verdict or _halve(plan, rule, step, value, peers(step, False))
        else:
            checkpoints |= {step: total / finite} if finite else {}
            verdict = verdict or _by_median(plan, step, best, peers(step, True))
    return checkpoints, verdict


def _by_median(plan: Plan, step: int, best: float | None, means: Sequence[float]) -> str | None:
    """Its best so far, against the median of the running means of the trials that succeeded."""
    if len(means) < _FEWEST_PEERS or (best is not None and best <= plan.score(median(means))):
        return None
    own = "not a number" if best is None else f"{plan.score(best):g}"
    return (
        f"its best by step {step}, {own}, is worse than {median(means):g}, the median of the "
        f"running means of {len(means)} trials"
    )


def _halve(
    plan: Plan, rule: Stopping, step: int, value: float | None, others: Sequence[float]
) -> str | None:
    """Asynchronous: a trial is ranked among those that reached the rung before it."""
    if value is None:
        return f"its metric at step {step} is not a number"
    rank = 1 + sum(plan.score(other) < plan.score(value) for other in others)
    if rank <= max((len(others) + 1) // rule.factor, 1):
        return None
    return (
        f"at step {step} its {value:g} ranks {rank} of {len(others) + 1}, and one in "
        f"{rule.factor} goes on"
    )
