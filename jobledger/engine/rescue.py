"""The jobs of workers that fall silent: stalled at first, and lost in the end."""

from jobledger.domain.event import Fact
from jobledger.domain.job import decisions
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.worker import WorkerJoined, WorkerLeft
from jobledger.engine.changes import Changes
from jobledger.engine.messages import CHUNK, Presence
from jobledger.projections import queue, settings
from jobledger.store import leases, log
from jobledger.store.database import Database


def has_lapsed(seen_at: int, policy: Policy, now: int) -> bool:
    return now - seen_at > policy.stall_after * SECOND


def presence(database: Database) -> list[Presence]:
    policy, now = settings.policy(database)[0], database.now()
    return [
        Presence(*lease, alive=not has_lapsed(lease.seen_at, policy, now))
        for lease in leases.everyone(database)
    ]


def rescue(changes: Changes, policy: Policy) -> None:
    now = changes.now
    for lease in leases.everyone(changes.database):
        if not has_lapsed(lease.seen_at, policy, now):
            continue
        cause = f"lease-of-{lease.worker}"
        outlive = lease.joined.hands_over
        held = changes.know(queue.held_by(changes.database, [lease.worker]))
        for job in held:
            lost = [] if outlive else decisions.give_up(job, policy, now)
            changes.record(job, lost or decisions.stall(job, lease.seen_at, now), cause)
        is_gone = has_lapsed(lease.seen_at + int(policy.lost_after * SECOND), policy, now)
        if is_gone and (outlive or not held):
            dismiss(changes, lease.worker, "it fell silent", policy)


def dismiss(changes: Changes, worker: str, reason: str, policy: Policy) -> None:
    """End a worker's lease, and with it every attempt that does not outlive it."""
    if (lease := leases.end(changes.database, worker)) is None:
        return
    for job in changes.know(queue.held_by(changes.database, [worker])):
        if lease.joined.hands_over:
            changes.record(job, decisions.stall(job, lease.seen_at, changes.now))
        else:
            message = f"{worker} left without reporting on it: {reason}"
            changes.record(job, decisions.lose(job, message, policy, changes.now))
    changes.record_other(worker, 1, [Fact(changes.now, WorkerLeft(reason))])


def adopt(changes: Changes, worker: str, joined: WorkerJoined, policy: Policy) -> bool:
    """Take over attempts that outlived their workers. True if there were any.

    Only the same user at the same site can see and stop them at that scheduler.
    """
    database = changes.database

    def is_like(other: WorkerJoined) -> bool:
        return other.hands_over and (other.site, other.user) == (joined.site, joined.user)

    present = set()
    for lease in leases.everyone(database):
        if (
            lease.worker != worker
            and is_like(lease.joined)
            and has_lapsed(lease.seen_at, policy, changes.now)
        ):
            dismiss(changes, lease.worker, "it fell silent", policy)
        else:
            present.add(lease.worker)
    changes.save_rows()
    gone = log.read_first_events(database, list(set(queue.holders(database)) - present))
    like = [
        e.stream for e in gone if isinstance(e.fact.data, WorkerJoined) and is_like(e.fact.data)
    ]
    orphans = (
        [job for job in changes.know(queue.held_by(database, like)) if joined.is_for(job)]
        if like
        else []
    )
    for job in orphans[:CHUNK]:
        changes.record(job, decisions.adopt(job, worker, changes.now))
    return bool(orphans)
