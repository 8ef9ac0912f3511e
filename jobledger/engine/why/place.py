"""A job's place in a site's queue, were the order to stay as it is."""

from jobledger.domain.job.state import Job
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.ranking import arrival
from jobledger.domain.matching.shares import Tally
from jobledger.domain.quantities import SECOND
from jobledger.engine.messages import Reason
from jobledger.engine.why.moment import Moment
from jobledger.projections.queue import Bounds

#: Counting further would make the answer slow, and no more useful.
_MOST = 10_000


def in_queue(moment: Moment, matcher: Matcher, job: Job) -> Reason:
    ranking, site = moment.ranking(), matcher.site.name
    ready = moment.now + 1, 0, 0
    its = moment.meters.of(job, site)
    shared = {meter.key for meter in its}
    is_over = any(m.is_soft and not m.room(moment.used) for m in its)
    within: list[Job] = []
    higher: list[Job] = []
    fairer: list[Job] = []
    earlier: list[Job] = [job]
    for head in matcher.able(moment.heads(matcher)):
        full = [m for m in moment.meters.of(head, site) if not m.room(moment.used)]
        # What stops both of them will let them go in their order.
        if head.shape == job.shape or any(not m.is_soft and m.key not in shared for m in full):
            continue
        if any(m.is_soft for m in full) != is_over:
            within += [head] * is_over
            continue
        ground, is_first = ranking.compare(head, job)
        if ground == "arrival":
            earlier.append(head)
        elif is_first:
            (higher if ground == "priority" else fairer).append(head)

    def count(bounds: Bounds) -> int:
        return moment.count_before(bounds, _MOST) if bounds else 0

    counts = {
        "that no soft limit keeps back": count([(head, ready) for head in within]),
        "of higher priority": count([(head, ready) for head in higher]),
        "of owners who have used less of their share": count([(head, ready) for head in fairer]),
        "that came earlier": count([(head, arrival(job)) for head in earlier]),
    }
    if site in moment.crowded:
        least = f"at least number {sum(counts.values()) + 1:,} in the queue of site {site}"
        return Reason("queued", f"it is {least}, whose jobs differ too much to count them all")
    if not any(counts.values()):
        return Reason("queued", f"it is first in the queue of site {site}")
    over = "beyond " if _MOST in counts.values() else ""
    parts = [f"{n:,}{' or more' * (n == _MOST)} {what}" for what, n in counts.items() if n]
    said = f"it is {over}number {sum(counts.values()) + 1:,} in the queue of site {site}"
    said += f", behind {', '.join(parts)}"
    if fairer:
        rival = ranking.first(fairer)
        ours, theirs = (_use(moment, each, job.group != rival.group) for each in (job, rival))
        said += f"; recent use is {ours}, against {theirs}"
    return Reason("queued", said)


def _use(moment: Moment, job: Job, by_group: bool) -> str:
    group, owner = moment.standing.of((job.group, job.owner))
    said = f"{_cpu_time(owner.so_far(moment.now))} by {job.owner}"
    if share := moment.policy.owner_shares.get(str(job.owner)):
        said += f" with a share of {share:g}"
    said += _advance(owner, moment.now)
    share = moment.policy.group_shares.get(str(job.group))
    if by_group and (share or group.use(moment.now, 0) != owner.use(moment.now, 0)):
        with_share = f", with a share of {share:g}" if share else ""
        used = f"{_cpu_time(group.so_far(moment.now))} by group {job.group}"
        said += f" ({used}{with_share}{_advance(group, moment.now)})"
    return said


def _advance(tally: Tally, now: int) -> str:
    charged = tally.use(now, 0) - tally.so_far(now)
    return f", plus {_cpu_time(charged)} in advance for jobs that run" if tally.held else ""


def _cpu_time(cost: float) -> str:
    seconds = cost / SECOND
    return f"{seconds:.3g} CPU seconds" if seconds < 360 else f"{seconds / 3600:,.1f} CPU hours"
