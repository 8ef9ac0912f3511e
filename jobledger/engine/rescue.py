"""The jobs of workers that fall silent: stalled at first, and lost in the end."""

from jobledger.domain.event import Fact
from jobledger.domain.job import decisions
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.worker import WorkerLeft
from jobledger.engine.changes import Changes
from jobledger.engine.messages import Presence
from jobledger.projections import queue, settings
from jobledger.store import leases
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
        held = changes.know(queue.held_by(changes.database, [lease.worker]))
        for job in held:
            facts = decisions.give_up(job, policy, now) or decisions.stall(job, lease.seen_at, now)
            changes.record(job, facts, cause)
        if not held and has_lapsed(lease.seen_at + int(policy.lost_after * SECOND), policy, now):
            dismiss(changes, lease.worker, "it fell silent", policy)


def dismiss(changes: Changes, worker: str, reason: str, policy: Policy) -> None:
    """End a worker's lease, and with it every attempt that it still holds."""
    if not leases.end(changes.database, worker):
        return
    for job in changes.know(queue.held_by(changes.database, [worker])):
        message = f"{worker} left without reporting on it: {reason}"
        changes.record(job, decisions.lose(job, message, policy, changes.now))
    changes.record_other(worker, 1, [Fact(changes.now, WorkerLeft(reason))])
