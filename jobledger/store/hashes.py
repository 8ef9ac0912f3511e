"""The stored hashes of the log, packed in blocks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jobledger.domain.merkle import BLOCK, MARK
from jobledger.store import snapshot
from jobledger.store.database import Database

_SELECT = "SELECT block, marks, root FROM jobledger.hashes ORDER BY block"


class Block(NamedTuple):
    number: int
    marks: bytes
    root: bytes

    @property
    def end(self) -> int:
        """The last position that it covers."""
        return self.number * BLOCK + len(self.marks) // MARK


def last(database: Database) -> Block | None:
    rows = database.rows(f"{_SELECT} DESC LIMIT 1")
    return Block(*rows[0]) if rows else None


def every(database: Database) -> Iterator[Block]:
    return (Block(*row) for row in snapshot.rows(database, "hashes", _SELECT, 1000))


def extend(database: Database, blocks: Sequence[Block]) -> None:
    """A stored block is only ever made longer, whoever else is hashing at the same time."""
    database.rows(
        """INSERT INTO jobledger.hashes AS old
           SELECT * FROM unnest(%b::bigint[], %b::bytea[], %b::bytea[])
           ON CONFLICT (block) DO UPDATE SET marks = excluded.marks, root = excluded.root
           WHERE length(excluded.marks) > length(old.marks)
             AND substr(excluded.marks, 1, length(old.marks)) = old.marks""",
        [list(column) for column in zip(*blocks, strict=True)],
    )
