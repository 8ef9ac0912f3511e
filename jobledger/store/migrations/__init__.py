"""Numbered migrations. A file that has been released is never changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from jobledger.domain.errors import Refused

_FOLDER = os.path.dirname(__file__)
_FILES = sorted(name for name in os.listdir(_FOLDER) if name.endswith(".sql"))
_LOCK = "SELECT pg_advisory_xact_lock(1785684588, 0)"

Connection = psycopg.Connection[Any]


def bring_up_to_date(connection: Connection) -> tuple[bool, bool, int]:
    """Migrate an existing ledger.

    Gives whether there is one, whether it needs `refolding`, and the server's time.
    """
    version, clock = _version(connection)
    if version > len(_FILES):
        raise Refused(
            f"this ledger has format {version}, and this Jobledger reads up to {len(_FILES)}: "
            "upgrade Jobledger"
        )
    if 0 < version < len(_FILES):
        with connection.transaction():
            connection.execute(_LOCK)
            _apply(connection, _version(connection)[0])
        version, clock = _version(connection)
    return version > 0, version > 0 and _is_stale(connection), clock


@contextmanager
def refolding(connection: Connection) -> Iterator[bool]:
    """Wait for any other client that is at it, and say whether it is still to do."""
    connection.execute("SELECT pg_advisory_lock(1785684588, -1)")
    try:
        yield _is_stale(connection)
        connection.execute("DELETE FROM jobledger.refold")
    finally:
        if not connection.closed:
            connection.execute("SELECT pg_advisory_unlock(1785684588, -1)")


def _is_stale(connection: Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM jobledger.refold LIMIT 1").fetchone())


def create(connection: Connection) -> bool:
    """In the caller's transaction, make the schema. False if it is there already."""
    connection.execute(_LOCK)
    if _version(connection)[0]:
        return False
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise Refused(f"the database's encoding is {encoding}: create one with ENCODING 'UTF8'")
    # An administrator may have made the schema for a role that cannot create one.
    if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'jobledger'").fetchone():
        connection.execute("CREATE SCHEMA jobledger")
    connection.execute("CREATE TABLE jobledger.migrations (version integer PRIMARY KEY)")
    _apply(connection, 0)
    return True


def _apply(connection: Connection, done: int) -> None:
    for version, name in enumerate(_FILES[done:], done + 1):
        with open(os.path.join(_FOLDER, name), "rb") as file:
            connection.execute(file.read())
        connection.execute("INSERT INTO jobledger.migrations VALUES (%s)", [version])


def _version(connection: Connection) -> tuple[int, int]:
    [(exists, clock)] = connection.execute(
        """SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                          WHERE nspname = 'jobledger' AND relname = 'migrations'),
                  (date_part('epoch', clock_timestamp()) * 1000000)::bigint"""
    )
    if not exists:
        return 0, clock
    [(version,)] = connection.execute("SELECT max(version) FROM jobledger.migrations")
    return version, clock
