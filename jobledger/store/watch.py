"""Waiting for the log to move. A notice is only a hint: whoever waits must also poll."""

import select
import time
from collections.abc import Sequence
from typing import Any

import psycopg

from jobledger.domain.errors import Unreachable
from jobledger.store.connecting import connect, is_pooled
from jobledger.store.database import Database

EVENTS_CHANNEL = "ledger_events"
WORK_CHANNEL = "jobledger_work"

#: Seconds between looks at the log's head, where there can be no notices.
_LOOK_EVERY = 0.25
_HEAD = "SELECT max(notification_id) FROM jobledger.ledger_events"


class Watch:
    """Listens on a connection of its own, and opens another if that is lost.

    A pooler would hand the notices to somebody else, and a standby has none, so there any new event
    counts as one.
    """

    keeps_lease = False

    def __init__(self, database: Database, channel: str) -> None:
        self._url = database.url
        self._channel = channel
        self._connection: psycopg.Connection[Any] | None = None
        self._retry_at = self._look_at = 0.0
        self._head: int | None = None
        self._has_notices = False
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
        if not self._has_notices:
            deadline = time.monotonic() + seconds
            while not self._has_moved(self._connection):
                pause = max(min(deadline, self._look_at) - time.monotonic(), 0)
                if poll.poll(pause * 1000) or time.monotonic() >= deadline:
                    return False
            return True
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

    def _has_moved(self, connection: psycopg.Connection[Any]) -> bool:
        if time.monotonic() < self._look_at:
            return False
        self._look_at, before = time.monotonic() + _LOOK_EVERY, self._head
        try:
            [(self._head,)] = connection.execute(_HEAD)
        except psycopg.ProgrammingError:
            return False  # There is no ledger yet.
        except psycopg.OperationalError:
            self.close()
            return True
        return bool(self._head != before)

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
            is_standby = self._connection.info.parameter_status("in_hot_standby") == "on"
            self._has_notices = not (is_standby or is_pooled(self._connection))
            if self._has_notices:
                self._connection.execute(f"LISTEN {self._channel}".encode())
        except (Unreachable, psycopg.OperationalError):
            self.close()
        return self._connection is not None
