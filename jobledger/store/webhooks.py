"""Each webhook's address, secret and position, and the lease of the server that delivers it."""

from collections.abc import Sequence
from typing import NamedTuple

from jobledger.store.database import Database


class Row(NamedTuple):
    name: str
    url: str
    types: list[str]
    is_unveiled: bool
    timeout: float
    secret: str
    position: int
    old_secret: str | None
    old_secret_until: int
    turn: str
    delivered_at: int | None
    failures: int
    retry_at: int | None
    error: str | None
    failed_at: int | None
    holder: str | None
    held_until: int


def add(
    database: Database,
    name: str,
    url: str,
    types: Sequence[str],
    is_unveiled: bool,
    timeout: float,
    secret: str,
    position: int,
) -> None:
    database.rows(
        "INSERT INTO jobledger.webhooks VALUES (%s, %s, %s, %s, %s, %s, %s)",
        [name, url, list(types), is_unveiled, timeout, secret, position],
    )


def get(database: Database, name: str) -> Row | None:
    rows = database.rows("SELECT * FROM jobledger.webhooks WHERE name = %s", [name])
    return Row(*rows[0]) if rows else None


def every(database: Database) -> list[Row]:
    return [Row(*row) for row in database.rows("SELECT * FROM jobledger.webhooks ORDER BY name")]


def drop(database: Database, name: str) -> None:
    database.rows("DELETE FROM jobledger.webhooks WHERE name = %s", [name])


def reset(database: Database, name: str, position: int) -> None:
    query = """UPDATE jobledger.webhooks
               SET position = %s, failures = 0, retry_at = NULL, turn = DEFAULT WHERE name = %s"""
    database.rows(query, [position, name])


def hurry(database: Database, name: str) -> None:
    database.rows("UPDATE jobledger.webhooks SET retry_at = NULL WHERE name = %s", [name])


def rotate(database: Database, name: str, secret: str, overlap_until: int) -> None:
    query = """UPDATE jobledger.webhooks
               SET old_secret = secret, old_secret_until = %s, secret = %s, turn = DEFAULT
               WHERE name = %s"""
    database.rows(query, [overlap_until, secret, name])


def hold(database: Database, holder: str, margin: float) -> list[str]:
    """Take the leases that have lapsed and renew the holder's own, for a time-out and a margin."""
    rows = database.rows(
        """UPDATE jobledger.webhooks
           SET holder = %(holder)s,
               held_until = jobledger.clock() + ((timeout + %(margin)s) * 1e6)::bigint
           WHERE name = ANY(ARRAY(
               SELECT name FROM jobledger.webhooks
               WHERE holder = %(holder)s OR held_until < jobledger.clock()
               ORDER BY name FOR UPDATE))
           RETURNING name""",
        {"holder": holder, "margin": margin},
    )
    return [name for (name,) in rows]


def release(database: Database, holder: str, names: Sequence[str]) -> None:
    query = """UPDATE jobledger.webhooks SET holder = NULL, held_until = 0
               WHERE holder = %s AND name = ANY(%s)"""
    database.rows(query, [holder, list(names)])


_UNCHANGED = "name = %s AND turn = %s AND holder = %s RETURNING true"


def advance(database: Database, row: Row, position: int, has_delivered: bool) -> bool:
    """False if the row has another holder or turn by now."""
    query = f"""UPDATE jobledger.webhooks
                SET position = %s, failures = 0, retry_at = NULL,
                    delivered_at = CASE WHEN %s THEN jobledger.clock() ELSE delivered_at END
                WHERE {_UNCHANGED}"""
    return bool(database.value(query, [position, has_delivered, row.name, row.turn, row.holder]))


def fail(database: Database, row: Row, position: int, error: str, delay: int) -> None:
    query = f"""UPDATE jobledger.webhooks
                SET position = %s, failures = failures + 1, error = %s,
                    failed_at = jobledger.clock(), retry_at = jobledger.clock() + %s
                WHERE {_UNCHANGED}"""
    database.rows(query, [position, error, delay, row.name, row.turn, row.holder])
