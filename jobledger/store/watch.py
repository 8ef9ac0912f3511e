"""Waiting for the log to move. A notice is only a hint: whoever waits must also poll."""

import select
import time
from collections.abc import Sequence
from typing import Any

import psycopg

from jobledger.domain.errors import Unreachable
from jobledger.store.database import Database, connect

EVENTS_CHANNEL = "ledger_events"
WORK_CHANNEL = "jobledger_work"


class Watch:
    """Listens on a connection of its own, and opens another if that is lost."""

    keeps_lease = False

    def __init__(self, database: Database, channel: str) -> None:
        self._url = database.url
        self._channel = channel
        self._connection: psycopg.Connection[Any] | None = None
        self._retry_at = 0.0
        self._listen()

    def wait(self, seconds: float, others: Sequence[int] = ()) -> bool:
        """Wait for a notice, or for one of the descriptors `others`. True if there was a notice."""
        if self._connection is None and self._listen():
            return True
        poll = select.poll()
        for descriptor in others:
            poll.register(descriptor, select.POLLIN)
        if self._connection is None:
            poll.poll(seconds * 1000)
            return False
        link = self._connection.pgconn
        poll.register(link.socket, select.POLLIN)
        if link.socket not in dict(poll.poll(seconds * 1000)):
            return False
        try:
            link.consume_input()
        except psycopg.OperationalError:
            self.close()
        else:
            while link.notifies():
                pass
        return True

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _listen(self) -> bool:
        if time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + 1
        try:
            self._connection = connect(self._url)
            self._connection.execute(f"LISTEN {self._channel}".encode())
        except (Unreachable, psycopg.OperationalError):
            self.close()
        return self._connection is not None
