"""One connection to the ledger's PostgreSQL, reopened when it is lost."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors, pq

from jobledger.domain.errors import BadInput, JobledgerError, Refused, Unreachable
from jobledger.store import migrations
from jobledger.store.connecting import connect, first_line, is_pooled
from jobledger.store.wire import Request, Row, Wire, first_row

Parameters = Sequence[Any] | Mapping[str, Any] | None

# A client that freezes must not keep its locks. And plans are cached, so one that was made while
# a table was small has to suit it when it is large.
_BEGIN = (
    b"BEGIN ISOLATION LEVEL READ COMMITTED",
    b"SET LOCAL idle_in_transaction_session_timeout = '4s'",
    b"SET LOCAL enable_seqscan = off",
    b"SET LOCAL enable_bitmapscan = off",
    b"SET LOCAL jit = off",
)
_CLOCK = b"SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint"


class Conflict(JobledgerError):
    """What a decision read has changed since. Decide again."""


class Busy(Unreachable):
    """Another client has held one of the ledger's locks for too long."""


class Database:
    """Not safe to share between threads. `start` is called when the server does not answer."""

    def __init__(self, url: str, start: Callable[[], None] | None = None) -> None:
        self.url = url
        self._start = start
        self._connection: psycopg.Connection[Any] | None = None
        self._in_transaction = False
        #: What goes with the transaction's next statement, and what follows its commit.
        self._queued: list[Request] = []
        self._afterwards: list[Request] = []
        self._clock_reading: Request | None = None
        self._failure: Exception | None = None
        self._clock_offset = 0
        self._set_up = False
        #: The token's identity that events are recorded as, in place of the database role.
        self.identity: bytes | None = None
        #: Called after a migration that leaves the projections to be folded again.
        self.refold: Callable[[], object] | None = None

    def another(self) -> "Database":
        return Database(self.url, self._start)

    def name(self) -> str:
        return self.connection().info.dbname

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def connection(self) -> psycopg.Connection[Any]:
        self.flush()
        return self._opened()

    def _opened(self) -> psycopg.Connection[Any]:
        connection = self._connection
        if self._in_transaction:
            if connection is None:
                raise Unreachable("lost the connection to the ledger")
            return connection
        if connection is None or connection.closed or self._wire.has_hung_up():
            connection = self._open()
        return connection

    def _open(self) -> psycopg.Connection[Any]:
        self.close()
        try:
            connection = connect(self.url)
        except Unreachable:
            if self._start is None:
                raise
            self._start()
            connection = connect(self.url)
        self._connection = connection
        self._wire = Wire(connection, may_prepare=not is_pooled(connection))
        try:
            with self._translated(), _as_owner("open or upgrade"):
                self._set_up, is_stale, clock = migrations.bring_up_to_date(connection)
            if is_stale and is_pooled(connection):
                raise Refused(
                    "an upgrade of the ledger cannot be finished through a pooler: run "
                    "`jobledger db status` with --db naming PostgreSQL itself"
                )
        except BaseException:
            self.close()
            raise
        self.set_clock(clock)
        if is_stale and self.refold:
            with self._translated(), migrations.refolding(connection) as is_needed:
                if is_needed:
                    self.refold()
        return connection

    @property
    def is_set_up(self) -> bool:
        if not self._set_up:
            self._open()
        return self._set_up

    def set_up(self, first_events: Callable[[], None]) -> None:
        """Make the schema, unless another client gets there first."""
        try:
            with self.transaction(), self._translated(), _as_owner("set up"):
                try:
                    is_new = migrations.create(self.connection())
                finally:
                    self._wire.forget()
                if is_new:
                    self._set_up = True
                    first_events()
        except BaseException:
            self._set_up = False
            raise
        self._set_up = True

    def now(self) -> int:
        """The server's time. This machine's own clock may be wrong, and is never asked."""
        if self._connection is None:
            self._open()
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000 + self._clock_offset

    def read_clock(self) -> int:
        """Unlike `now`, which may lag, this is never before an event that has been committed."""
        return int(self.call(_CLOCK)[0] or 0)

    def set_clock(self, server_time: int) -> None:
        self._clock_offset = server_time - time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000

    def rows(self, query: str, parameters: Parameters = None) -> list[Any]:
        """Run a statement. A database that is not set up yet answers every query with nothing."""
        if not self.is_set_up:
            return []
        with self._translated():
            prepare = None if self._in_transaction or not _is_search(query) else False
            cursor = self.connection().execute(
                query.encode(), parameters, prepare=prepare, binary=True
            )
            if cursor.pgresult and cursor.pgresult.nfields:
                return cursor.fetchall()
            if (cursor.statusmessage or "").startswith(("ALTER", "DROP")):
                self._wire.forget()
            return []

    def value(self, query: str, parameters: Parameters = None) -> Any:
        rows = self.rows(query, parameters)
        return rows[0][0] if rows else None

    def send(self, statement: bytes, parameters: Sequence[bytes | None]) -> None:
        """Start a prepared statement, so that Python can work while the server does.

        Parameters are `$1`, `$2`, ... in text form. `receive` must come before any other call.
        """
        self._queued.append(Request(statement, parameters))
        self._send()

    def _send(self) -> None:
        requests, self._queued = self._queued, []
        link = self._opened().pgconn
        try:
            self._wire.send(requests)
        except BaseException as error:
            translated = self._translate(error)
            if self._in_transaction and link.transaction_status == pq.TransactionStatus.IDLE:
                self.close()  # BEGIN was never sent, so whatever followed would commit alone.
            raise translated from None

    def receive(self) -> Row:
        """The first row of the statement that `send` started, as text; [] if it has none."""
        reading, self._clock_reading = self._clock_reading, None
        try:
            result = self._wire.receive()
        except BaseException as error:
            raise self._translate(error) from None
        if reading is not None and reading.result is not None:
            self.set_clock(int(first_row(reading.result)[-1] or 0))
        return first_row(result)

    def call(self, statement: bytes, *parameters: bytes | None) -> Row:
        self.send(statement, parameters)
        return self.receive()

    def queue(
        self,
        statement: bytes,
        *parameters: bytes | None,
        binary: bool = False,
        tells_time: bool = False,
        after_commit: bool = False,
    ) -> Request:
        """In a transaction, save a round trip: the statement goes with the next one, or with the
        commit, and that is where its error is raised. Outside one, it runs at once.

        With `tells_time`, its last column is the server's clock. A statement `after_commit` holds
        no lock up, and must only read.
        """
        request = Request(statement, parameters, binary)
        if tells_time:
            self._clock_reading = request
        (self._afterwards if after_commit and self._in_transaction else self._queued).append(
            request
        )
        if not self._in_transaction:
            self.flush()
        return request

    def flush(self) -> None:
        """Run what is queued."""
        if self._queued:
            self._send()
            self.receive()

    def row_of(self, request: Request) -> Row:
        return first_row(self._result_of(request))

    def rows_of(self, request: Request) -> list[Any]:
        return self._wire.rows(self._result_of(request))

    def _result_of(self, request: Request) -> pq.abc.PGresult:
        if request.result is None:
            self.flush()
        assert request.result is not None, "its transaction failed, or has yet to commit"
        return request.result

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another transaction, this joins it."""
        if self._in_transaction:
            yield
            return
        link = self._opened().pgconn
        self._in_transaction, self._queued, self._failure = True, [*map(Request, _BEGIN)], None
        try:
            yield
            # The server would answer COMMIT with a silent rollback.
            if self._opened() and link.transaction_status == pq.TransactionStatus.INERROR:
                raise self._failure or Refused("the database refused part of the change")
            self._queued += [Request(b"COMMIT"), *self._afterwards]
            self.flush()
        except BaseException:
            self._roll_back()
            raise
        finally:
            self._in_transaction, self._queued, self._afterwards = False, [], []

    @contextmanager
    def by_index(self) -> Iterator[None]:
        """Read no whole table, though the planner takes a queue's emptied index for a large one."""
        is_outermost = not self._in_transaction
        with self.transaction():
            if is_outermost:
                self.queue(b"SET LOCAL enable_bitmapscan = on")
            yield

    def _roll_back(self) -> None:
        if self._connection is None:
            return
        link = self._connection.pgconn
        if self._wire.is_in_mid_sentence():
            return self.close()
        if link.transaction_status in (pq.TransactionStatus.INTRANS, pq.TransactionStatus.INERROR):
            link.exec_(b"ROLLBACK")
        if link.transaction_status != pq.TransactionStatus.IDLE:
            self.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._translate(error) from None

    def _translate(self, error: BaseException) -> BaseException:
        link = self._connection.pgconn if self._connection else None
        lost = link is None or link.status == pq.ConnStatus.BAD
        if lost or self._wire.is_in_mid_sentence():
            # An interrupted statement leaves the connection in mid-sentence.
            self.close()
        if not isinstance(error, psycopg.Error):
            return error
        if lost:
            return Unreachable(f"lost the connection to the ledger: {first_line(error)}")
        # After one error the server refuses the rest of a transaction, without saying why.
        if not (self._failure and isinstance(error, errors.InFailedSqlTransaction)):
            self._failure = _in_our_words(error)
        return self._failure


def _in_our_words(error: psycopg.Error) -> Exception:
    said = first_line(error)
    if isinstance(error, errors.UniqueViolation):
        return Conflict(said)
    if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
        return Busy("the ledger is locked by another client; try again")
    if isinstance(error, errors.UntranslatableCharacter) or "NUL" in said:
        return BadInput("a name, label or reason holds a NUL character: remove it")
    if isinstance(error, errors.DataError | errors.ProgramLimitExceeded):
        return BadInput(f"the ledger cannot store that: {said}")
    if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
        return Refused(f"the database does not allow that: {said}")
    if isinstance(error, errors.OperationalError):
        return Unreachable(f"the ledger's database cannot go on: {said}")
    return error


@contextmanager
def _as_owner(verb: str) -> Iterator[None]:
    try:
        yield
    except errors.InsufficientPrivilege as error:
        raise Refused(
            f"this database role may not {verb} the ledger ({first_line(error)}): run a command "
            "as the ledger's owner first, and see the roles in docs/operations.md"
        ) from None


def _is_search(query: str) -> bool:
    """Its best plan depends on how rare its values are, which a cached plan cannot know."""
    return " ANY(%" in query and " LIMIT " in query
