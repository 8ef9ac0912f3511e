"""Matching waiting jobs to a worker."""

from collections.abc import Callable

from jobledger.domain import matching
from jobledger.domain.job import decisions, events
from jobledger.domain.job.state import Job
from jobledger.domain.ledger import Context
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import entry
from jobledger.engine.changes import Changes
from jobledger.engine.messages import CHUNK, Order
from jobledger.projections import queue
from jobledger.store import environments
from jobledger.store.database import Database


def claim(
    changes: Changes, worker: str, joined: WorkerJoined, site: Site, room: matching.Room
) -> tuple[list[Job], int | None]:
    """The jobs matched, and the time at which the next of those that are not ready will be."""
    database, now = changes.database, changes.now
    matched = events.Matched(site.name, worker)
    free, may_go_ahead = room.free, True
    claimed: list[Job] = []
    due = []
    for head in matching.candidates(queue.heads(database, joined.only), site, joined.capacity):
        if head.ready_at > now:
            due.append(head.ready_at)
            continue
        active = queue.active_elements(database, head.number) if head.needs.throttle else 0
        ahead = room.ahead.get(head.shape, 0) if may_go_ahead else 0
        limit = min(matching.allowance(head, free, ahead, active), CHUNK - len(claimed))
        found = (
            queue.ready(database, head, now, limit, joined.only) if limit > 1 else [head][:limit]
        )
        claimed += [changes.record(job, decisions.match(job, matched, now)) for job in found]
        free = free.less(head.needs, min(len(found), free.room_for(head.needs)))
        # Queueing short jobs up would keep their CPUs from a job that ranks above them.
        if len(found) == limit and active + limit != head.needs.throttle:
            may_go_ahead = False
    return claimed, min(due, default=None)


def orders(
    database: Database, claimed: list[Job], context: Callable[[str], Context]
) -> list[Order]:
    if not claimed:
        return []
    firsts = entry.submissions(database, {job.number for job in claimed})
    inheriting = {job.number for job in claimed if job.needs.inherits_env}
    private = environments.get(database, inheriting) if inheriting else {}
    return [
        Order(
            job.id, job.attempt, str(job.owner), job.shape, job.needs,
            entry.spec_of(first := firsts[job.number]), digest := str(first.context),
            context(digest), job.sandboxes, private.get(job.number),
        )
        for job in claimed
    ]  # fmt: skip
