"""The tables that are not history, and cannot be rebuilt, as the records of an export."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import astuple

from jobledger.engine.proof import messages as m
from jobledger.store import verbatim
from jobledger.store.database import Database

R = TypeVar("R", bound=m.Row)

#: Each record's table and key. Its fields are the table's columns.
_TABLES: dict[type, tuple[str, str]] = {
    m.Chunk: ("blobs", "digest, chunk"),
    m.Sandbox: ("sandboxes", "digest, owner"),
    m.LiveOutput: ("live_output", "job, attempt, role, start"),
    m.Unsettled: ("unsettled", "job"),
    m.Environment: ("private_environments", "number"),
}


def read(frozen: Database, kind: type[R]) -> Iterator[R]:
    name, key = _TABLES[kind]
    return (kind(*row) for row in verbatim.table(frozen, name, kind.__struct_fields__, key))


def count(frozen: Database, kind: type[m.Row]) -> int:
    return verbatim.count(frozen, _TABLES[kind][0])


def write(database: Database, rows: Sequence[m.Row]) -> None:
    """The rows are all of one kind."""
    kind = type(rows[0])
    verbatim.insert(database, _TABLES[kind][0], kind.__struct_fields__, list(map(astuple, rows)))
