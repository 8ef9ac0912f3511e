"""A job's place in a site's queue, were the order to stay as it is."""

from jobledger.domain.job.state import Job
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.ranking import arrival
from jobledger.domain.quantities import SECOND
from jobledger.engine.messages import Reason
from jobledger.engine.why.moment import Moment
from jobledger.projections.queue import Bounds

#: Counting further would make the answer slow, and no more useful.
_MOST = 10_000


def in_queue(moment: Moment, matcher: Matcher, job: Job) -> Reason:
    ranking, site = moment.ranking(), matcher.site.name
    ready = moment.now + 1, 0, 0
    higher: list[Job] = []
    fairer: list[Job] = []
    earlier: list[Job] = [job]
    for head in matcher.able(moment.heads(matcher)):
        meters = moment.meters.of(head, site)
        is_stopped = any(not m.is_soft and not m.room(moment.used) for m in meters)
        if head.shape == job.shape or (is_stopped and head.line != job.line):
            continue
        ground, is_first = ranking.compare(head, job)
        if ground == "arrival":
            earlier.append(head)
        elif is_first:
            (higher if ground == "priority" else fairer).append(head)

    def count(bounds: Bounds) -> int:
        return moment.count_before(bounds, _MOST) if bounds else 0

    counts = {
        "of higher priority": count([(head, ready) for head in higher]),
        "of owners who have used less of their share": count([(head, ready) for head in fairer]),
        "that came earlier": count([(head, arrival(job)) for head in earlier]),
    }
    if not any(counts.values()):
        return Reason("queued", f"it is first in the queue of site {site}")
    over = "beyond " if _MOST in counts.values() else ""
    parts = [f"{n:,}{' or more' * (n == _MOST)} {what}" for what, n in counts.items() if n]
    said = f"it is {over}number {sum(counts.values()) + 1:,} in the queue of site {site}"
    said += f", behind {', '.join(parts)}"
    if fairer:
        rival = ranking.first(fairer)
        said += f"; recent use is {_use(moment, job)}, against {_use(moment, rival)}"
    return Reason("queued", said)


def _use(moment: Moment, job: Job) -> str:
    group, owner = (
        t.use(moment.now, 0) / SECOND for t in moment.standing.of((job.group, job.owner))
    )
    said = f"{_cpu_time(owner)} by {job.owner}"
    if share := moment.policy.owner_shares.get(str(job.owner)):
        said += f" with a share of {share:g}"
    share = moment.policy.group_shares.get(str(job.group))
    if share or group != owner:
        with_share = f", with a share of {share:g}" if share else ""
        said += f" ({_cpu_time(group)} by group {job.group}{with_share})"
    return said


def _cpu_time(seconds: float) -> str:
    return f"{seconds:.3g} CPU seconds" if seconds < 360 else f"{seconds / 3600:,.1f} CPU hours"
