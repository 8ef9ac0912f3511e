"""Following submitted attempts, by what the spool and the scheduler say of them all at once."""

import time
from functools import cache

from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.batch.scheduler import Seen
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.executors.batch.spool import Marks
from jobledger.adapters.executors.batch.verdicts import REQUEUED, is_imposed, is_success
from jobledger.adapters.executors.contract import Observations
from jobledger.adapters.histories.report import Ending
from jobledger.domain.job.events import Cause
from jobledger.domain.job.ids import split_id
from jobledger.domain.job.reports import Start

#: The longest that a network file system takes to show what a node has written.
_LAG = 60
FOLLOWED = (Phase.UNKNOWN, Phase.IN_DOUBT, Phase.SENT)


def look(cluster: Cluster) -> None:
    """Read the spool. It tells of starts and successes, even while the scheduler is down."""
    found, news = cluster.spool.survey(), Observations()
    for attempt in cluster.attempts.values():
        marks = found.get(attempt.token)
        if attempt.phase in FOLLOWED or (
            attempt.phase is Phase.READY and marks and marks.native_id
        ):
            _note_marks(cluster, attempt, marks or attempt.marks, news)
    cluster.tell(news)


def ask(cluster: Cluster) -> None:
    """Poll the scheduler. The spool is read after it, so that it has the end of any ended job."""
    scheduler, sent = cluster.scheduler, cluster.among(Phase.SENT)
    by_id = {str(each.native_id): each for each in sent}
    had_begun = {each for each in sent if each.marks.began_at}
    polled = scheduler.poll(by_id) if by_id else {}
    listed, names = _ours(by_id, polled), {seen.name for seen in polled.values()}
    if missing := by_id.keys() - listed.keys():
        try:
            listed |= _ours(by_id, scheduler.history(missing))
        except Outage:
            # Accounting is a server of its own, and only these jobs need wait for it.
            for id in missing:
                by_id[id].missing_since = None
    look(cluster)
    now, news = time.monotonic(), Observations()
    for id, attempt in by_id.items():
        if attempt.phase is not Phase.SENT or attempt.native_id != id:
            continue
        seen = attempt.seen = listed.get(id)
        attempt.has_left_its_array = seen is None and (
            attempt.has_left_its_array or any(name in names for name, _ in attempt.marks.sent)
        )
        if seen is None or isinstance(seen.state, Ending):
            if _is_over(attempt, seen, now, cluster.settings.lost_after):
                attempt.phase = Phase.ENDED
            continue
        attempt.missing_since = None
        if seen.state != "running" and attempt in had_begun:
            attempt.stop = attempt.stop or REQUEUED
        elif seen.state != "running" and not attempt.marks.began_at:
            news.reports += attempt.waits(seen.reason)
    cluster.tell(news)
    _settle_doubts(cluster)


def is_urgent(attempt: Attempt) -> bool:
    """Whether only the scheduler's word stands between it and its next step."""
    is_ending = attempt.marks.exit is not None or attempt.stop is not None
    return attempt.phase is Phase.IN_DOUBT or (attempt.phase is Phase.SENT and is_ending)


def stop(cluster: Cluster) -> None:
    """Once its claim is revoked an attempt cannot begin, whatever the scheduler still does."""
    stopped = [
        each
        for each in cluster.among(Phase.SENT, Phase.IN_DOUBT)
        if each.stop and not each.is_stop_sent
    ]
    if stopped:
        cluster.spool.revoke([each.token for each in stopped])
        if ids := [each.native_id for each in stopped if each.native_id]:
            cluster.scheduler.cancel(ids)
        for attempt in stopped:
            attempt.is_stop_sent = True


def _ours(by_id: dict[str, Attempt], listed: dict[str, Seen]) -> dict[str, Seen]:
    """A scheduler that lost its state gives its ids anew. A job that runs may rename itself."""
    return {
        id: seen
        for id, seen in listed.items()
        if (attempt := by_id.get(id))
        and (attempt.marks.began_at or seen.name.startswith(f"jl-{split_id(attempt.id[0])[0]}"))
    }


def _note_marks(cluster: Cluster, attempt: Attempt, marks: Marks, news: Observations) -> None:
    attempt.marks = marks
    if attempt.phase is Phase.UNKNOWN:
        attempt.phase = Phase.IN_DOUBT if marks.sent or attempt.started_at else Phase.NEW
        if attempt.native_id:
            attempt.phase = Phase.SENT
    if marks.began_at is None:
        return
    if attempt.native_id != marks.native_id:
        _identify(attempt, str(marks.native_id), news)
    if attempt.started_at is None:
        earliest = cluster.workplace.ledger_time(attempt.not_before * 1000)
        now = cluster.workplace.ledger_time(time.monotonic_ns())
        began_at = min(cluster.ledger_time(marks.began_at), now)
        attempt.started_at = max(began_at, earliest) if attempt.not_before else began_at
        news.reports.append(Start(*attempt.id, attempt.started_at))
    if marks.was_rerun:
        attempt.stop = attempt.stop or REQUEUED
    if is_success(marks.exit):
        attempt.phase = Phase.ENDED


def _is_over(attempt: Attempt, seen: Seen | None, now: float, lost_after: float) -> bool:
    """Of an attempt that the scheduler has ended, or does not know."""
    if attempt.marks.exit or attempt.is_stop_sent:
        return True
    if seen is None or not isinstance(seen.state, Ending):
        return attempt.has_been_missing(now, lost_after)
    was_killed = attempt.marks.began_at and seen.state.cause is Cause.SIGNAL
    if was_killed or is_imposed(seen.state):
        return True
    return attempt.has_been_missing(now, min(lost_after, _LAG))


def _settle_doubts(cluster: Cluster) -> None:
    """A request that is still on its way is given time to arrive, before another is sent."""
    scheduler, find = cluster.scheduler, cache(cluster.scheduler.find)
    for attempt in cluster.among(Phase.IN_DOUBT):
        for name, index in attempt.marks.sent:
            if id := find(name):
                news = Observations()
                _identify(attempt, id if index is None else scheduler.element(id, index), news)
                cluster.tell(news)
                break
        else:
            if attempt.is_stop_sent:
                attempt.phase = Phase.ENDED
            elif attempt.has_been_missing(time.monotonic(), cluster.settings.lost_after):
                attempt.phase = Phase.ENDED if attempt.started_at else Phase.NEW


def _identify(attempt: Attempt, native_id: str, news: Observations) -> None:
    attempt.phase, attempt.native_id = Phase.SENT, native_id
    attempt.missing_since, attempt.is_stop_sent = None, False
    news.reports += attempt.waits(None)
