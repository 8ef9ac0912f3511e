"""One connection to the ledger's PostgreSQL, reopened when it is lost."""

import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors, pq

from jobledger.domain.errors import BadInput, JobledgerError, Refused, Unreachable
from jobledger.store import migrations

Parameters = Sequence[Any] | Mapping[str, Any] | None

# A client that freezes must not keep its locks. And plans are cached, so one that was made while
# a table was small has to suit it when it is large.
_BEGIN = b"""BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '4s';
SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;"""
# A pooler makes up the process id that it greets its clients with, and so gets no row. And
# compiling a list's query would take a hundred times as long as running it.
_SET_UP_SESSION = "SELECT set_config('jit', 'off', false) WHERE pg_backend_pid() = %s"


class Conflict(JobledgerError):
    """What a decision read has changed since. Decide again."""


class Busy(Unreachable):
    """Another client has held one of the ledger's locks for too long."""


def connect(url: str) -> psycopg.Connection[Any]:
    try:
        options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # The library's message would repeat the text, and with it any password.
        raise BadInput(
            "the database is not named by a PostgreSQL connection string: set JOBLEDGER_DB or "
            "--db to one such as postgresql://user@host:5432/name"
        ) from None
    defaults: dict[str, Any] = {
        "connect_timeout": 10,
        "application_name": "jobledger",
        # Without these, a server that vanishes leaves its clients waiting for hours.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
    }
    options = defaults | options | {"client_encoding": "utf8"}
    try:
        connection = psycopg.connect(autocommit=True, **options)
        if not connection.execute(_SET_UP_SESSION, [connection.info.backend_pid]).fetchone():
            connection.prepare_threshold = None
        return connection
    except psycopg.Error as error:
        raise Unreachable(
            f"cannot reach the ledger: {_first_line(error)}. Check that the server runs, and "
            "JOBLEDGER_DB or --db"
        ) from None


def is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """If so, each transaction may get another session, and nothing may be left in one."""
    return connection.prepare_threshold is None


def split_password(url: str) -> tuple[str, str | None]:
    options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
    password = options.pop("password", None)
    return psycopg.conninfo.make_conninfo(**options), password


class Database:
    """Not safe to share between threads. `start` is called when the server does not answer."""

    def __init__(self, url: str, start: Callable[[], None] | None = None) -> None:
        self.url = url
        self._start = start
        self._connection: psycopg.Connection[Any] | None = None
        self._in_transaction = False
        self._prepared: dict[bytes, bytes] = {}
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
        connection = self._connection
        if self._in_transaction:
            if connection is None:
                raise Unreachable("lost the connection to the ledger")
            return connection
        # An idle connection has something to read only when the server has closed it.
        if connection is None or connection.closed or self._idle.poll(0):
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
        self._idle = select.poll()
        self._idle.register(connection.fileno(), select.POLLIN)
        self._prepared.clear()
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
                if migrations.create(self.connection()):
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
            return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def value(self, query: str, parameters: Parameters = None) -> Any:
        rows = self.rows(query, parameters)
        return rows[0][0] if rows else None

    def send(self, statement: bytes, parameters: Sequence[bytes | None]) -> None:
        """Start a prepared statement, so that Python can work while the server does.

        Parameters are `$1`, `$2`, ... in text form. `receive` must come before any other call.
        """
        connection = self.connection()
        link = connection.pgconn
        try:
            if name := self._prepared.get(statement):
                link.send_query_prepared(name, parameters)
            elif is_pooled(connection):
                link.send_query_params(statement, parameters)
            else:
                link.send_query_prepared(self._prepare(link, statement), parameters)
            self._flush(link)
        except BaseException as error:
            raise self._translate(error) from None

    def _prepare(self, link: pq.abc.PGconn, statement: bytes) -> bytes:
        name = b"jobledger_%d" % len(self._prepared)
        link.send_prepare(name, statement)
        self._flush(link)
        self._result(link)
        self._prepared[statement] = name
        return name

    def receive(self) -> list[bytes | None]:
        """The first row of the statement that `send` started, as text; [] if it has none."""
        assert self._connection is not None
        try:
            result = self._result(self._connection.pgconn)
        except BaseException as error:
            raise self._translate(error) from None
        return [result.get_value(0, n) for n in range(result.nfields)] if result.ntuples else []

    def call(self, statement: bytes, *parameters: bytes | None) -> list[bytes | None]:
        self.send(statement, parameters)
        return self.receive()

    def _flush(self, link: pq.abc.PGconn) -> None:
        while link.flush():
            either = select.poll()
            either.register(link.socket, select.POLLIN | select.POLLOUT)
            either.poll()
            link.consume_input()

    def _result(self, link: pq.abc.PGconn) -> pq.abc.PGresult:
        results = []
        while True:
            while link.is_busy():
                self._idle.poll()
                link.consume_input()
            if (result := link.get_result()) is None:
                break
            results.append(result)
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[-1]

    @contextmanager
    def transaction(self, first: bytes = b"") -> Iterator[list[bytes | None]]:
        """Inside another transaction, this joins it.

        The statement `first` saves a round trip by going with BEGIN, and its row is given.
        """
        if self._in_transaction:
            yield self.call(first) if first else []
            return
        link = self.connection().pgconn
        self._in_transaction = True
        try:
            try:
                link.send_query(_BEGIN + first)
                self._flush(link)
            except BaseException as error:
                raise self._translate(error) from None
            yield self.receive()
            self.call(b"COMMIT")
        except BaseException:
            self._roll_back()
            raise
        finally:
            self._in_transaction = False

    @contextmanager
    def by_index(self) -> Iterator[None]:
        """Read no whole table, though the planner takes a queue's emptied index for a large one."""
        first = b"" if self._in_transaction else b"SET LOCAL enable_bitmapscan = on"
        with self.transaction(first):
            yield

    def _roll_back(self) -> None:
        if self._connection is None:
            return
        link = self._connection.pgconn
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
        if link is None or lost or link.transaction_status == pq.TransactionStatus.ACTIVE:
            # An interrupted statement leaves the connection in mid-sentence.
            self.close()
        if not isinstance(error, psycopg.Error):
            return error
        said = _first_line(error)
        if lost:
            return Unreachable(f"lost the connection to the ledger: {said}")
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
            f"this database role may not {verb} the ledger ({_first_line(error)}): run a command "
            "as the ledger's owner first, and see the roles in docs/operations.md"
        ) from None


def _is_search(query: str) -> bool:
    """Its best plan depends on how rare its values are, which a cached plan cannot know."""
    return " ANY(%" in query and " LIMIT " in query


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
