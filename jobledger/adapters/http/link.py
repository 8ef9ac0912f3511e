"""One connection to a Jobledger server, reopened when it is lost."""

import http.client
import select
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any
from urllib.parse import urlsplit

from jobledger.adapters.http import problems
from jobledger.domain.errors import BadInput, Unreachable

_CONNECT_SECONDS = 10
#: A request that the rate limit keeps turning away is given up after this long.
_PATIENCE = 60


@cache
def _trust() -> ssl.SSLContext:
    """Loading the system's certificates takes longer than a handshake."""
    return ssl.create_default_context()


class Link:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
            self._address = parts.hostname or "", parts.port
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            # The text is not repeated, since it may hold a password.
            raise BadInput("JOBLEDGER_URL must be an address such as https://ledger.example.org")
        token = (token or "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise BadInput(
                "JOBLEDGER_URL needs a token in JOBLEDGER_TOKEN: ask an operator for one"
            )
        self.url, self._token = url.rstrip("/"), token
        self._is_secure, self._base = parts.scheme == "https", parts.path.rstrip("/")
        self._connection: http.client.HTTPConnection | None = None
        self._idle = select.poll()

    def another(self) -> "Link":
        return Link(self.url, self._token)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None and self._connection.sock is not None

    def fileno(self) -> int:
        assert self._connection is not None
        return int(self._connection.sock.fileno())

    def fetch(
        self, path: str, body: bytes | IO[bytes] | None = None, timeout: float | None = None
    ) -> bytes:
        with self.open(path, body, timeout) as response:
            return response.read()

    @contextmanager
    def open(
        self, path: str, body: bytes | IO[bytes] | None = None, timeout: float | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """A GET, or with a body a POST. A file is sent from where it stands."""
        start = 0 if body is None or isinstance(body, bytes) else body.tell()
        deadline = time.monotonic() + _PATIENCE
        while True:
            self.send(path, body, timeout)
            try:
                response = self.receive()
                break
            except problems.TooMany:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.2)
            if body is not None and not isinstance(body, bytes):
                body.seek(start)
        with self._translated():
            yield response
            if response.length:
                raise http.client.IncompleteRead(b"")

    def send(self, path: str, body: bytes | IO[bytes] | None, timeout: float | None) -> None:
        headers = {"Authorization": f"Bearer {self._token}"}
        if isinstance(body, bytes):
            headers["Content-Type"] = "application/json"
        elif body is not None:
            start = body.tell()
            headers["Content-Length"] = str(body.seek(0, 2) - start)
            headers["Content-Type"] = "application/octet-stream"
            body.seek(start)
        with self._translated():
            connection = self._connected()
            connection.sock.settimeout(timeout)
            try:
                connection.request(
                    "GET" if body is None else "POST", self._base + path, body, headers
                )
            except (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                return  # The server may have refused the request before its end, and said why.

    def receive(self) -> http.client.HTTPResponse:
        assert self._connection is not None
        with self._translated():
            response = self._connection.getresponse()
            if response.status != 200:
                raise problems.error_in(response.read(1 << 20), response.status, self.url)
            return response

    def _connected(self) -> http.client.HTTPConnection:
        connection = self._connection
        # An idle connection has something to read only when the server has closed it.
        if connection is not None and connection.sock and not self._idle.poll(0):
            return connection
        self.close()
        options: dict[str, Any] = {"timeout": _CONNECT_SECONDS, "blocksize": 1 << 20}
        connection = (
            http.client.HTTPSConnection(*self._address, context=_trust(), **options)
            if self._is_secure
            else http.client.HTTPConnection(*self._address, **options)
        )
        connection.connect()
        # Without these, a link that is cut leaves its client waiting for hours.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_KEEPIDLE, 5),
            (socket.TCP_KEEPINTVL, 5),
            (socket.TCP_USER_TIMEOUT, 15_000),
        ):
            connection.sock.setsockopt(socket.IPPROTO_TCP, option, value)
        self._connection, self._idle = connection, select.poll()
        self._idle.register(connection.sock, select.POLLIN)
        return connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise Unreachable(
                f"the certificate of {self.url} is not trusted: {error.verify_message}. For a "
                "private authority's, name its certificate in SSL_CERT_FILE"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            self.close()
            said = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise Unreachable(
                f"cannot reach {self.url}: {said}. Check that the server runs, and JOBLEDGER_URL"
            ) from None
        except BaseException:
            # An answer that was left unread would be taken for the next one's.
            self.close()
            raise
