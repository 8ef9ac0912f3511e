"""Reading whole tables as they stood at one moment, in bounded memory, while others write."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

from jobledger.store.database import Database


@contextmanager
def of(database: Database) -> Iterator[Database]:
    """A connection of its own that sees one moment, and cannot write."""
    with closing(database.another()) as frozen, frozen.transaction():
        frozen.call(b"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        allow_pauses(frozen)
        yield frozen


def allow_pauses(database: Database) -> None:
    """For a transaction that waits on a slow disk, and holds no lock that workers need."""
    database.call(b"SET LOCAL idle_in_transaction_session_timeout = 0")


def pages(database: Database, name: str, query: str, size: int) -> Iterator[list[Any]]:
    """A cursor sees every row. Paging by key would pass over one that repeats a key."""
    database.rows(f"DECLARE {name} NO SCROLL CURSOR FOR {query}")
    while page := database.rows(f"FETCH {size} FROM {name}"):
        yield page
    database.rows(f"CLOSE {name}")


def rows(database: Database, name: str, query: str, size: int) -> Iterator[Any]:
    return chain.from_iterable(pages(database, name, query, size))
