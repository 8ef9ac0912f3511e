"""Heartbeats. A worker's lease covers every attempt that it holds, and writes no event."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec import json

from jobledger.domain.worker import WorkerJoined
from jobledger.store.database import Database

_COLUMNS = "worker, joined::text, seen_at"


class Lease(NamedTuple):
    worker: str
    joined: WorkerJoined
    seen_at: int


class Renewal(NamedTuple):
    """How the lease stood before it was renewed."""

    batch: int
    disturbed: bool
    #: Some quick failures, of any worker, wait to be cleared by a success.
    has_suspects: bool
    renewals: int


def grant(database: Database, worker: str, joined: WorkerJoined, now: int) -> None:
    database.rows(
        "INSERT INTO jobledger.leases VALUES (%s, %s::jsonb, %s)",
        [worker, json.encode(joined).decode(), now],
    )


def renew(database: Database, worker: str, batch: int) -> Callable[[], Renewal | None]:
    """Queue the renewal, and give a function that fetches its answer."""
    request = database.queue(
        b"""UPDATE jobledger.leases lease
            SET seen_at = jobledger.clock(), batch = greatest(lease.batch, $2), disturbed = false,
                renewals = lease.renewals + 1
            FROM jobledger.leases old WHERE lease.worker = $1 AND old.worker = $1
            RETURNING old.batch, old.disturbed, EXISTS (SELECT FROM jobledger.suspects),
                      old.renewals""",
        worker.encode(),
        b"%d" % batch,
    )

    def fetch() -> Renewal | None:
        if not (row := database.row_of(request)):
            return None
        return Renewal(int(row[0] or 0), row[1] == b"t", row[2] == b"t", int(row[3] or 0))

    return fetch


def keep(database: Database, workers: Collection[str]) -> None:
    """Renew these leases for their workers. One that is locked is being renewed already."""
    database.rows(
        """UPDATE jobledger.leases SET seen_at = jobledger.clock() WHERE worker = ANY(ARRAY(
           SELECT worker FROM jobledger.leases WHERE worker = ANY(%s) FOR UPDATE SKIP LOCKED))""",
        [list(workers)],
    )


def disturb(database: Database, workers: Collection[str]) -> None:
    query = "UPDATE jobledger.leases SET disturbed = true WHERE worker = ANY(%s)"
    database.rows(query, [list(workers)])


def disturb_all(database: Database) -> None:
    database.rows("UPDATE jobledger.leases SET disturbed = true")


def end(database: Database, worker: str) -> Lease | None:
    query = f"DELETE FROM jobledger.leases WHERE worker = %s RETURNING {_COLUMNS}"
    return next(map(_lease, database.rows(query, [worker])), None)


def everyone(database: Database) -> list[Lease]:
    return list(map(_lease, database.rows(f"SELECT {_COLUMNS} FROM jobledger.leases ORDER BY 1")))


def _lease(row: tuple[str, str, int]) -> Lease:
    return Lease(row[0], json.decode(row[1], type=WorkerJoined), row[2])
