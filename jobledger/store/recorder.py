"""The log as an `eventsourcing` recorder, for followers and anything else built on the library."""

import logging
from collections.abc import Sequence
from threading import Event, Lock, Thread
from typing import Any

from eventsourcing.persistence import (
    IntegrityError,
    InterfaceError,
    ListenNotifySubscription,
    OperationalError,
    StoredEvent,
)
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.rows import dict_row

from jobledger.store import locks, log
from jobledger.store.database import Conflict, Database
from jobledger.store.watch import EVENTS_CHANNEL, Watch

_POLL_SECONDS = 1.0

logger = logging.getLogger(__name__)


class Recorder(PostgresApplicationRecorder):
    """Reads as the library does, and writes through the ledger's own append."""

    def __init__(self, database: Database) -> None:
        datastore = PostgresDatastore(
            "", "", "", "", "", schema="jobledger", originator_id_type="text",
            max_overflow=3, pre_ping=True,
        )  # fmt: skip
        # The library takes no connection string, but its pool does.
        datastore.pool.conninfo = database.url
        # A prepared statement would be left in a session that a pooler gives to somebody else.
        datastore.pool.kwargs = {"row_factory": dict_row, "prepare_threshold": None}
        super().__init__(datastore, events_table_name=EVENTS_CHANNEL)
        self.database = database.another()
        self._writing = Lock()

    def close(self) -> None:
        self.datastore.close()
        self.database.close()

    def insert_events(self, stored_events: Sequence[StoredEvent], **_: Any) -> Sequence[int] | None:
        if not stored_events:
            return None
        columns = (
            [str(event.originator_id) for event in stored_events],
            [event.originator_version for event in stored_events],
            [event.topic for event in stored_events],
            [event.state for event in stored_events],
        )
        try:
            with self._writing:
                database = self.database
                return list(
                    locks.patiently(database, lambda: log.append_untouched(database, *columns))
                )
        except Conflict as conflict:
            raise IntegrityError(str(conflict)) from conflict

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> "Subscription":
        return Subscription(self, gt, topics)


class Subscription(ListenNotifySubscription[Recorder]):
    """Unlike the library's, it outlives a lost connection and a lost NOTIFY."""

    def __init__(self, recorder: Recorder, gt: int | None, topics: Sequence[str]) -> None:
        self._stopping = Event()
        super().__init__(recorder, gt, topics)
        self._listener = Thread(target=self._keep_watch, daemon=True)
        self._listener.start()

    def __exit__(self, *args: object, **kwargs: Any) -> None:
        try:
            super().__exit__(*args, **kwargs)
        finally:
            self._listener.join()

    def stop(self) -> None:
        self._stopping.set()
        super().stop()

    def _keep_watch(self) -> None:
        watch = Watch(self._recorder.database, EVENTS_CHANNEL)
        quiet = 0.0
        try:
            while not self._stopping.is_set():
                quiet += 0.1
                if watch.wait(0.1) or quiet >= _POLL_SECONDS:
                    quiet = 0
                    self._has_been_notified.set()
        finally:
            watch.close()

    def _pull(self) -> None:
        while not self._stopping.is_set():
            try:
                return super()._pull()
            except (InterfaceError, OperationalError) as error:
                logger.warning("cannot read the log, and will try again: %s", error)
                self._stopping.wait(_POLL_SECONDS)
        return None
