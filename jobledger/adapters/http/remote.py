"""The port, answered by a Jobledger server."""

import hashlib
import select
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from http.client import HTTPException
from typing import IO, Any, cast
from urllib.parse import urlencode

from msgspec import DecodeError, json

from jobledger.adapters.http import problems, wire
from jobledger.adapters.http.link import Link
from jobledger.domain.errors import Forbidden, JobledgerError, Refused, Unreachable
from jobledger.domain.event import Recorded
from jobledger.engine import messages as m
from jobledger.engine.operations import Proxy
from jobledger.engine.port import Port

#: A worker whose sync gets no answer in this many seconds sends it again.
_SYNC_SECONDS = 70
#: The server answers a watch sooner than this, even with no news.
_WATCH_SECONDS = 40


def connect(url: str, token: str | None) -> Port:
    return cast(Port, RemotePort(Link(url, token)))


def _path(operation: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{wire.PREFIX}{operation}?{urlencode(given)}"


class RemotePort(Proxy):
    is_remote = True

    def __init__(self, link: Link) -> None:
        super().__init__(self._operate)
        self._link = link

    def another(self) -> "RemotePort":
        return RemotePort(self._link.another())

    def close(self) -> None:
        self._link.close()

    def _operate(self, operation: str, arguments: dict[str, Any]) -> Any:
        if operation == "proof.export":
            return self._export(**arguments)
        if operation in ("proof.restore", "past.grant_views"):
            raise Forbidden("that needs the database itself: use JOBLEDGER_DB, not JOBLEDGER_URL")
        codec, timeout = wire.codec(operation), _SYNC_SECONDS if operation == "sync" else None
        body = self._link.fetch(wire.PREFIX + operation, codec.write_request(arguments), timeout)
        return codec.read_answer(body)

    def put_file(self, file: IO[bytes]) -> tuple[str, int]:
        return json.decode(self._link.fetch(_path("put_file"), file), type=tuple[str, int])

    def put_sandbox(self, owner: str | None, archive: IO[bytes]) -> str:
        archive.seek(0)
        return json.decode(self._link.fetch(_path("put_sandbox", owner=owner), archive), type=str)

    def read_file(self, digest: str, start: int = 0, job: str | None = None) -> Iterator[bytes]:
        hasher, reached = hashlib.sha256(), start
        while True:
            path, before = _path("read_file", digest=digest, start=reached, job=job), reached
            try:
                for data in self._download(path):
                    hasher.update(data)
                    reached += len(data)
                    yield data
                break
            except Unreachable:
                # It goes on from there. A server also breaks off at the end of a damaged file.
                if reached == before:
                    raise
        if not start and not digest.endswith(hasher.hexdigest()):
            raise Refused(f"the file {digest} arrived damaged: its content has another digest")

    def live_output(self, id: str, attempt: int, stream: m.Stream, start: int) -> Iterator[bytes]:
        return self._download(
            _path("live_output", id=id, attempt=attempt, stream=stream, start=start)
        )

    def _download(self, path: str) -> Iterator[bytes]:
        # The link is taken for as long as the reader needs, who may make other calls meanwhile.
        link, self._link = self._link, self._link.another()
        with link.open(path) as response:
            while data := response.read(1 << 20):
                yield data
        self._link.close()
        self._link = link

    def _export(self, anonymise: bool, environments: bool) -> Generator[Any, None, None]:
        from jobledger.engine.proof.messages import End, Record

        decode, record = json.Decoder(Record).decode, None
        path = _path("proof.export", anonymise=anonymise, environments=environments)
        with closing(self._link.another()) as link, link.open(path) as response:
            for line in response:
                if not line.endswith(b"\n"):
                    break
                try:
                    record = decode(line)
                except DecodeError:
                    raise problems.error_in(line, 200, link.url) from None
                yield record
        if not isinstance(record, End):
            raise Unreachable(f"the export from {link.url} was cut short: try again")

    def watch(self, work_only: bool, worker: str | None = None) -> "RemoteWatch":
        return RemoteWatch(self._link.another(), work_only, worker)

    def follow(self, query: m.AuditQuery, after: int) -> Iterator[Recorded]:
        with closing(self.watch(work_only=False)) as watch:
            while True:
                try:
                    page = self.audit(query, after)
                except Unreachable:
                    time.sleep(1)
                    continue
                yield from page.events
                after = page.position
                if page.done:
                    watch.wait(_WATCH_SECONDS)


class RemoteWatch:
    """A request that the server answers when there is news since the last answer's mark."""

    def __init__(self, link: Link, work_only: bool, worker: str | None) -> None:
        self._link, self._query = link, {"work_only": work_only, "worker": worker}
        self._asked_at = self._retry_at = 0.0
        #: While it waits, the server keeps the lease of a worker that holds no job.
        self.keeps_lease = False
        self._connect()

    def wait(self, seconds: float, others: Sequence[int] = ()) -> bool:
        if not self.keeps_lease and self._connect():
            return True
        poll = select.poll()
        for descriptor in others:
            poll.register(descriptor, select.POLLIN)
        if not self.keeps_lease:
            poll.poll(min(seconds, 1) * 1000)
            return False
        poll.register(mine := self._link.fileno(), select.POLLIN)
        if mine not in dict(poll.poll(seconds * 1000)):
            if time.monotonic() - self._asked_at < _WATCH_SECONDS:
                return False
            self.close()
            return True
        try:
            self._ask(self._link.receive().read())
        except (JobledgerError, OSError, HTTPException):
            self.close()
        return True

    def close(self) -> None:
        self._link.close()
        self.keeps_lease = False

    def _connect(self) -> bool:
        if time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + 1
        try:
            self._ask(self._link.fetch(_path("watch", **self._query), timeout=5))
        except JobledgerError:
            self.close()
        return self.keeps_lease

    def _ask(self, answer: bytes) -> None:
        if not self._link.is_open:
            # A new TLS connection has tickets to read, which would pass for an answer.
            self._link.fetch(_path("watch", **self._query), timeout=5)
        self._link.send(_path("watch", **self._query, mark=answer.decode().strip('"')), None, 5)
        self._asked_at, self.keeps_lease = time.monotonic(), True
