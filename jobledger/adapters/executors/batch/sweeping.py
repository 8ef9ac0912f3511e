"""Removing the jobs and the spool directories of attempts that the ledger has done with.

An attempt's files stay until the ledger has its end, since they are all that the next worker has.
"""

from collections.abc import Collection
from contextlib import closing
from functools import cache

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.batch.spool import Marks
from jobledger.adapters.executors.contract import AttemptId


def sweep(cluster: Cluster) -> None:
    """The ledger says what is left over, so another worker's attempts are safe."""
    held = {attempt.token for attempt in cluster.attempts.values()}
    found = cluster.spool.survey(with_unmarked=True)
    cluster.settled &= found.keys()
    ledger = cluster.workplace.ledger
    ids = {token: id for token in found.keys() - held if (id := tokens.attempt_of(ledger, token))}
    ended = _ended(cluster, ids.values()) if ids else ()
    if not (over := {token: found[token] for token, id in ids.items() if id in ended}):
        return
    unsettled = {
        token: marks
        for token, marks in over.items()
        if not (marks.exit or token in cluster.settled)
    }
    if unsettled:
        cluster.spool.revoke(unsettled)
        if jobs := _jobs(cluster, unsettled.values()):
            cluster.scheduler.cancel(jobs)
    cluster.spool.remove(over)


def _ended(cluster: Cluster, ids: Collection[AttemptId]) -> set[AttemptId]:
    with closing(cluster.workplace.open_port()) as port:
        return tokens.ended(port, ids)


def _jobs(cluster: Cluster, attempts: Collection[Marks]) -> list[str]:
    """By name, since an old id may be another job's by now."""
    scheduler, find = cluster.scheduler, cache(cluster.scheduler.find)
    return [
        id if index is None else scheduler.element(id, index)
        for marks in attempts
        for name, index in marks.sent
        if (id := find(name))
    ]
