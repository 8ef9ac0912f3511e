"""The log and the files as they are stored, for readers that can assume nothing of them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import json

from jobledger.domain.event import Recorded
from jobledger.domain.merkle import BLOCK, Stored
from jobledger.store import codec, snapshot
from jobledger.store.database import Database

PAGE = 8 * BLOCK

_SELECT = """SELECT notification_id, originator_id, originator_version, topic, state
             FROM jobledger.ledger_events"""


def by_position(database: Database) -> Iterator[list[Stored]]:
    return snapshot.pages(database, "by_position", f"{_SELECT} ORDER BY notification_id", PAGE)


def by_stream(database: Database) -> Iterator[Stored]:
    query = f"{_SELECT} ORDER BY originator_id, originator_version"
    return snapshot.rows(database, "by_stream", query, PAGE)


def page_after(database: Database, position: int) -> list[Stored]:
    query = f"{_SELECT} WHERE notification_id > %s ORDER BY notification_id LIMIT {PAGE}"
    return database.rows(query, [position])


def stored(event: Recorded) -> Stored:
    """The row that an append of this event would have made."""
    stamp = json.encode({"recorded": event.recorded_at, "actor": event.actor})
    state = b"%b,%b" % (stamp[:-1], codec.encode([event.fact])[1:])
    return event.position, event.stream, event.version, event.type, state


def table(database: Database, name: str, columns: Sequence[str], order: str) -> Iterator[Any]:
    query = f"SELECT {', '.join(columns)} FROM jobledger.{name} ORDER BY {order}"
    # A row may hold a megabyte.
    return snapshot.rows(database, name, query, 32)


def insert(database: Database, name: str, columns: Sequence[str], rows: Sequence[Any]) -> None:
    row = f"({', '.join(['%b'] * len(columns))})"
    database.rows(
        f"INSERT INTO jobledger.{name} ({', '.join(columns)}) VALUES "
        + ", ".join([row] * len(rows)),
        [value for each in rows for value in each],
    )


def count(database: Database, name: str) -> int:
    return int(database.value(f"SELECT count(*) FROM jobledger.{name}"))


def missing_blobs(database: Database, digests: Collection[str]) -> list[str]:
    rows = database.rows(
        """SELECT wanted FROM unnest(%b::text[]) wanted WHERE NOT EXISTS (
               SELECT FROM jobledger.blobs WHERE digest = wanted AND chunk = 0 OFFSET 0)""",
        [list(digests)],
    )
    return [digest for (digest,) in rows]
