"""Deleting stored files, while others may be about to name the same contents.

A file is stored before the event that names it, so for a while nothing shows that it is needed.
Whoever is about to name one stamps it first. The stamp and the deletion both lock the row of its
first chunk, so either the stamp keeps the file, or it finds the file gone and it is stored again.
"""

from collections.abc import Iterator, Sequence
from typing import IO

from jobledger.domain.errors import Refused, Removed
from jobledger.domain.quantities import SECOND
from jobledger.store import blobs
from jobledger.store.database import Database

#: How long a stamp keeps a file.
GRACE = 86400 * SECOND

_FIRST = "jobledger.blobs WHERE digest = %s AND chunk = 0"


def want(database: Database, digest: str) -> bool:
    """False if there is no such file. A recent stamp will do, so a popular file is not written."""
    stamp = "UPDATE jobledger.blobs SET wanted_at = jobledger.clock()"
    return bool(
        database.value(
            f"SELECT wanted_at > jobledger.clock() - {GRACE // 24} FROM {_FIRST}", [digest]
        )
        or database.value(f"{stamp} WHERE digest = %s AND chunk = 0 RETURNING true", [digest])
    )


def put(database: Database, file: IO[bytes], prefix: str = "") -> tuple[str, int]:
    """`blobs.put`, for a file that a later transaction will name."""
    start = file.tell()
    while True:
        digest, size = blobs.put(database, file, prefix)
        if want(database, digest):
            return digest, size
        file.seek(start)


def read(database: Database, digest: str, start: int) -> Iterator[bytes]:
    """`blobs.read`, which would take a file that goes meanwhile for a short or damaged one."""
    has_begun = False
    try:
        for data in blobs.read(database, digest, start):
            has_begun = True
            yield data
    except Refused:
        if not has_begun or blobs.has(database, digest):
            raise
    else:
        if not start or blobs.has(database, digest):
            return
    raise Removed("the file was removed under the retention policy while it was being read")


def seize(database: Database, digests: Sequence[str]) -> list[str]:
    """Those that nobody has stamped lately. Until the transaction ends, nobody can."""
    rows = database.rows(
        f"""SELECT digest FROM jobledger.blobs WHERE digest = ANY(%s) AND chunk = 0
            AND coalesce(wanted_at, 0) <= jobledger.clock() - {GRACE} FOR UPDATE SKIP LOCKED""",
        [list(digests)],
    )
    return [digest for (digest,) in rows]


def delete(database: Database, seized: Sequence[str]) -> None:
    for table in ("sandboxes", "blobs"):
        database.rows(f"DELETE FROM jobledger.{table} WHERE digest = ANY(%s)", [list(seized)])


def want_sandbox(database: Database, digest: str) -> None:
    """One that waits for its first job starts its wait afresh."""
    want(database, digest)
    database.rows(
        """UPDATE jobledger.sandboxes SET stored_at = jobledger.clock()
           WHERE digest = %s AND NOT assigned AND stored_at < jobledger.clock() - %s""",
        [digest, GRACE],
    )


def purge_unassigned(database: Database, stored_before: int) -> None:
    """Forget sandboxes that no job was ever assigned, and contents that nobody else has."""
    with database.transaction():
        gone = database.rows(
            """DELETE FROM jobledger.sandboxes WHERE NOT assigned AND stored_at < %s
               RETURNING digest""",
            [stored_before],
        )
        if gone and (seized := seize(database, [digest for (digest,) in gone])):
            query = "SELECT digest FROM jobledger.sandboxes WHERE digest = ANY(%s)"
            shared = {digest for (digest,) in database.rows(query, [seized])}
            delete(database, [digest for digest in seized if digest not in shared])
