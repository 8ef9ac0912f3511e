"""The ledger's two locks, and what to do about a client that freezes while it holds one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from jobledger.domain.errors import Refused
from jobledger.store.database import Busy, Database

T = TypeVar("T")

_PATIENCE = 60.0

# The idle timeout misses a client that froze in the middle of sending or reading a statement.
_EVICT = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND classid = 1785684588 AND objid IN (1, 2) AND granted
  AND datname = current_database() AND wait_event_type = 'Client'
  AND state_change < clock_timestamp() - interval '3 s'
"""


@contextmanager
def deciding(database: Database, at_once: bool = True) -> Iterator[None]:
    """A transaction in which nobody else changes an existing job, a site or the policy.

    Unless it is taken `at_once`, the lock goes to the server ahead of the first statement.
    """
    with database.transaction():
        database.queue(b"SELECT jobledger.lock(1), jobledger.clock()", tells_time=True)
        if at_once:
            database.flush()
        yield


def patiently(database: Database, transaction: Callable[[], T]) -> T:
    """Run a transaction, and run it again for as long as it only lacks a lock."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return transaction()
        except Busy:
            if time.monotonic() > deadline:
                raise
            try:
                database.rows(_EVICT)
            except Refused:
                continue  # It is another role's session, and only its own timeout can end it.
