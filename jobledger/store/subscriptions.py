"""The saved position of each named subscription.

The library's tracking recorder only moves forwards, and cannot tell one consumer from another.
"""

from typing import NamedTuple

from jobledger.store.database import Database


class Row(NamedTuple):
    owner: str
    name: str
    query: str
    position: int
    saved_at: int
    turn: str


_ONE = "owner = %s AND name = %s"


def take(database: Database, owner: str, name: str, query: str, start: int) -> Row:
    """`start` is only for a new name."""
    [row] = database.rows(
        """INSERT INTO jobledger.subscriptions VALUES (%s, %s, %s, %s, jobledger.clock())
           ON CONFLICT (owner, name) DO UPDATE SET query = excluded.query, turn = DEFAULT
           RETURNING *""",
        [owner, name, query, start],
    )
    return Row(*row)


def save(database: Database, owner: str, name: str, turn: str, position: int) -> bool:
    query = f"""UPDATE jobledger.subscriptions SET position = %s, saved_at = jobledger.clock()
                WHERE {_ONE} AND turn = %s RETURNING true"""
    return bool(database.value(query, [position, owner, name, turn]))


def reset(database: Database, owner: str, name: str, position: int) -> Row | None:
    query = f"""UPDATE jobledger.subscriptions
                SET position = %s, saved_at = jobledger.clock(), turn = DEFAULT
                WHERE {_ONE} RETURNING *"""
    rows = database.rows(query, [position, owner, name])
    return Row(*rows[0]) if rows else None


def drop(database: Database, owner: str, name: str) -> bool:
    query = f"DELETE FROM jobledger.subscriptions WHERE {_ONE} RETURNING true"
    return bool(database.value(query, [owner, name]))


def count_others(database: Database, owner: str, name: str) -> int:
    query = "SELECT count(*) FROM jobledger.subscriptions WHERE owner = %s AND name <> %s"
    return int(database.value(query, [owner, name]))


def listing(database: Database, owner: str | None) -> list[Row]:
    query = "SELECT * FROM jobledger.subscriptions WHERE owner = coalesce(%s, owner) ORDER BY 1, 2"
    return [Row(*row) for row in database.rows(query, [owner])]
