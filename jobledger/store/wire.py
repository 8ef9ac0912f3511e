"""Prepared statements over libpq itself, with as many as there are in one round trip."""

import select
from collections.abc import Sequence
from itertools import count
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import Transformer

Row = list[bytes | None]

_ERROR, _SYNC = pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.PIPELINE_SYNC


class Request:
    """Parameters are `$1`, `$2`, ... in text form."""

    __slots__ = ("format", "parameters", "result", "statement")

    def __init__(
        self, statement: bytes, parameters: Sequence[bytes | None] = (), binary: bool = False
    ) -> None:
        self.statement, self.parameters, self.format = statement, parameters, int(binary)
        self.result: pq.abc.PGresult | None = None


def first_row(result: pq.abc.PGresult) -> Row:
    """As text; [] if there is none."""
    return [result.get_value(0, n) for n in range(result.nfields)] if result.ntuples else []


class Wire:
    def __init__(self, connection: psycopg.Connection[Any], may_prepare: bool) -> None:
        self._link, self._may_prepare = connection.pgconn, may_prepare
        self._names: dict[bytes, bytes] = {}
        self._numbers = count()
        self._sent: Sequence[Request] = ()
        self._transformer = Transformer(connection)
        self._readable = select.poll()
        self._readable.register(connection.fileno(), select.POLLIN)

    def has_hung_up(self) -> bool:
        """An idle connection has something to read only when the server has closed it."""
        return bool(self._readable.poll(0))

    def forget(self) -> None:
        """Psycopg deallocates every prepared statement after it has run a DROP or an ALTER."""
        self._names.clear()

    def is_in_mid_sentence(self) -> bool:
        link = self._link
        return link.transaction_status == pq.TransactionStatus.ACTIVE or bool(link.pipeline_status)

    def send(self, requests: Sequence[Request]) -> None:
        """The server runs them in order, and none after one that fails."""
        link, names = self._link, self._names
        for request in requests:
            if request.statement not in names and self._may_prepare:
                self._prepare(request.statement)
        if len(requests) > 1:
            link.enter_pipeline_mode()
        for each in requests:
            if self._may_prepare:
                link.send_query_prepared(names[each.statement], each.parameters, None, each.format)
            else:
                link.send_query_params(each.statement, each.parameters, None, None, each.format)
        if len(requests) > 1:
            link.pipeline_sync()
        self._flush()
        self._sent = requests

    def receive(self) -> pq.abc.PGresult:
        """Give each request that was sent its result, and return the last."""
        requests, self._sent = self._sent, ()
        results: list[pq.abc.PGresult | None] = []
        try:
            for _ in requests:
                results.append(self._result())
            while len(requests) > 1 and self._link.status == pq.ConnStatus.OK:
                if (result := self._next()) is not None and result.status == _SYNC:
                    self._link.exit_pipeline_mode()
                    break
        except psycopg.OperationalError:
            # A server that hangs up may have said why.
            for result in results:
                _checked(result)
            raise
        for request, result in zip(requests, results, strict=True):
            request.result = result = _checked(result)
        return result  # type: ignore[return-value]

    def rows(self, result: pq.abc.PGresult) -> list[Any]:
        self._transformer.set_pgresult(result)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        self._transformer.set_pgresult(None)
        return rows

    def _prepare(self, statement: bytes) -> None:
        name = b"jobledger_%d" % next(self._numbers)
        self._link.send_prepare(name, statement)
        self._flush()
        _checked(self._result())
        self._names[statement] = name

    def _flush(self) -> None:
        link = self._link
        while link.flush():
            either = select.poll()
            either.register(link.socket, select.POLLIN | select.POLLOUT)
            either.poll()
            link.consume_input()

    def _next(self) -> pq.abc.PGresult | None:
        link = self._link
        while link.is_busy():
            self._readable.poll()
            link.consume_input()
        return link.get_result()

    def _result(self) -> pq.abc.PGresult | None:
        """A statement can fail after it has given its rows, when its own commit does."""
        kept = None
        try:
            while (result := self._next()) is not None:
                if kept is None or kept.status != _ERROR:
                    kept = result
        except psycopg.OperationalError:
            if kept is None or kept.status != _ERROR:
                raise
        return kept


def _checked(result: pq.abc.PGresult | None) -> pq.abc.PGresult:
    if result is None:
        raise psycopg.OperationalError("the server did not answer")
    if result.status == _ERROR:
        raise errors.error_from_result(result)
    return result
