"""Telling a broken node from broken jobs, and what a quarantine allows."""

from collections.abc import Iterable, Sequence

from jobledger.domain.event import Fact
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End
from jobledger.domain.job.state import Job
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.site.events import Evidence, Quarantined
from jobledger.domain.site.state import Quarantine

#: Older failures are no evidence.
WINDOW = 600 * SECOND
_MOST_EVIDENCE = 50
_MOST_DOUBLINGS = 5
#: A job that runs out of time or memory says nothing of its node.
_CAUSES = (Cause.EXIT_CODE, Cause.SIGNAL, Cause.NODE, Cause.STAGING, Cause.SUBMISSION)


def place(site: str, node: str | None) -> str:
    return site if node is None else f"{site}/{node}"


def evidence(job: Job, end: End, node: str, policy: Policy, now: int) -> Evidence | None:
    """Of an attempt that failed quickly."""
    began = job.started_at or end.started_at or end.at
    seconds = max(end.at - began, 0) / SECOND
    if end.cause is None or end.cause not in _CAUSES or seconds > policy.quick_failure:
        return None
    owner, code = str(job.owner), end.outcome.exit_code
    return Evidence(job.id, end.attempt, owner, node, end.cause, min(end.at, now), seconds, code)


def is_damning(streak: Sequence[Evidence], policy: Policy) -> bool:
    """Of quick failures with no success between them."""
    return (
        0 < policy.quarantine_jobs <= len({each.job for each in streak})
        and len({each.owner for each in streak}) >= policy.quarantine_owners
    )


def has_survivor(active: Iterable[Job], since: int, policy: Policy, now: int) -> bool:
    """Whether a job that started after the trouble began has lasted, as none on a broken node."""
    latest = now - policy.quick_failure * SECOND
    return any(job.started_at is not None and since <= job.started_at < latest for job in active)


def quarantine(
    node: str | None, streak: Sequence[Evidence], failed_probes: int, policy: Policy, now: int
) -> Fact:
    """The evidence is each owner's latest failure, and then the latest of the rest."""
    of_owners = {each.owner: each for each in streak}.values()
    shown = list(dict.fromkeys([*of_owners, *reversed(streak)]))[:_MOST_EVIDENCE]
    shown.sort(key=lambda each: each.failed_at)
    delay = policy.probe_after * 2 ** min(failed_probes, _MOST_DOUBLINGS)
    probe_at = now + round(delay * SECOND)
    return Fact(now, Quarantined(node, tuple(shown), probe_at, len(streak) - len(shown)))


def may_probe(under: Quarantine, active: Iterable[Job], now: int) -> bool:
    """One job at a time tries a place out. What ran there before the quarantine does not count."""
    return now >= under.probe_at and not any(
        job.started_at is None or job.started_at >= under.since for job in active
    )
