"""Whether a failed attempt is tried again, and when."""

from jobledger.domain.job.events import Cause
from jobledger.domain.job.state import Job
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND

#: A job that fails everywhere must end some time.
_MOST_EXCUSES = 3


def can_excuse(job: Job, started: bool) -> bool:
    """Whether a failure in a quarantined or banned place is tried again at no cost."""
    return len(job.excused or ()) < _MOST_EXCUSES and not (job.needs.never_twice and started)


def retry_time(job: Job, cause: Cause, started: bool, policy: Policy, at: int) -> int | None:
    """When the next attempt may begin, or None if the job has failed for good.

    Infrastructure failures have a budget of their own, so they never use up a job's retries.
    """
    if job.needs.never_twice and started:
        return None
    if cause.is_infrastructure:
        used, allowed = job.infrastructure_retries or 0, policy.infrastructure_retries
    else:
        used = job.own_retries or 0
        allowed = policy.retries if job.needs.retries is None else job.needs.retries
    if used >= allowed:
        return None
    # The exponent is capped so that a huge budget cannot overflow a float.
    delay = min(policy.backoff * policy.backoff_factor ** min(used, 100), policy.backoff_max)
    return at + round(delay * SECOND)
