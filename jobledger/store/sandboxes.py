"""Who may use which stored sandbox."""

from collections.abc import Collection

from jobledger.store.database import Database


def register(database: Database, owner: str, digest: str, size: int, now: int) -> None:
    database.rows(
        """INSERT INTO jobledger.sandboxes VALUES (%s, %s, %s, %s)
           ON CONFLICT (digest, owner) DO UPDATE SET stored_at = excluded.stored_at""",
        [owner, digest, size, now],
    )


def has(database: Database, owner: str, digest: str) -> bool:
    query = "SELECT true FROM jobledger.sandboxes WHERE digest = %s AND owner = %s"
    return bool(database.value(query, [digest, owner]))


def mark_assigned(database: Database, sandboxes: Collection[tuple[str, str]]) -> None:
    """Keep these (owner, digest) pairs from the purge. With a check off, it may be another's."""
    query = """UPDATE jobledger.sandboxes SET assigned = true
               WHERE digest = %(digest)s AND NOT assigned AND (owner = %(owner)s OR NOT EXISTS (
                   SELECT FROM jobledger.sandboxes
                   WHERE digest = %(digest)s AND owner = %(owner)s))"""
    for owner, digest in sandboxes:
        database.rows(query, {"owner": owner, "digest": digest})


def listing(database: Database) -> list[tuple[str, str, int, int, bool]]:
    return database.rows(
        "SELECT owner, digest, size, stored_at, assigned FROM jobledger.sandboxes ORDER BY 4"
    )
