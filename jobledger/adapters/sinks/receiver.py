"""One connection to a webhook's receiver. It follows no redirect, and uses no proxy."""

import base64
import http.client
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import unquote_to_bytes, urlsplit

#: A longer answer is not read, and costs the connection.
_LONGEST_ANSWER = 1 << 16


class Undelivered(Exception):
    """Its text is logged, so it holds nothing of the URL or of what the receiver wrote."""

    def __init__(self, why: str, asked: float = 0) -> None:
        super().__init__(why)
        #: Seconds that the receiver asks to be left alone for.
        self.asked = asked


class Receiver:
    def __init__(self, url: str, timeout: float) -> None:
        self.url, self.timeout = url, timeout
        parts = urlsplit(url)
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._headers = {"User-Agent": "Jobledger"}
        if parts.username is not None:
            pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        is_secure = parts.scheme == "https"
        kind = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
        self._connection = kind(
            str(parts.hostname), parts.port or kind.default_port, timeout=timeout
        )

    def close(self) -> None:
        self._connection.close()

    def post(self, headers: dict[str, str], body: bytes, may_send: Callable[[], bool]) -> bool:
        """False if `may_send` said no. It is asked after connecting, which has no sure bound."""
        was_open = self._connection.sock is not None
        try:
            if not was_open:
                self._connection.connect()
            if not may_send():
                return False
            answer = self._exchange(headers, body)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            # Receivers close idle connections, and that is no failure.
            if was_open and isinstance(error, ConnectionError | ssl.SSLEOFError):
                return self.post(headers, body, may_send)
            raise Undelivered(self._said(error)) from None
        if not 200 <= answer.status < 300:
            raise Undelivered(_refusal(answer.status), _asked(answer.getheader("Retry-After", "")))
        return True

    def _exchange(self, headers: dict[str, str], body: bytes) -> http.client.HTTPResponse:
        connection, is_late = self._connection, threading.Event()
        line = connection.sock

        def cut() -> None:
            is_late.set()
            with suppress(OSError):
                socket.socket.shutdown(line, socket.SHUT_RDWR)

        # A socket's own time-out starts again with every byte that trickles in.
        timer = threading.Timer(self.timeout, cut)
        timer.start()
        try:
            connection.request("POST", self._target, body, self._headers | headers)
            answer = connection.getresponse()
            if is_late.is_set():
                answer.close()
                raise TimeoutError  # The cut looked like the end of the headers.
        except (OSError, http.client.HTTPException):
            if is_late.is_set():
                raise TimeoutError from None
            raise
        else:
            with suppress(OSError, ValueError, http.client.HTTPException):
                answer.read(_LONGEST_ANSWER)
            if not answer.isclosed() or is_late.is_set():
                answer.close()
                self.close()
            return answer
        finally:
            timer.cancel()

    def _said(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer within {self.timeout:g} s"
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted: {error.verify_message}"
        if isinstance(error, OSError):
            return error.strerror or "it closed the connection without an answer"
        return "its answer is not HTTP"


def _refusal(status: int) -> str:
    said = f"it answered {status} {http.client.responses.get(status, '')}".rstrip()
    return f"{said}, and no redirect is followed" if 300 <= status < 400 else said


def _asked(retry_after: str) -> float:
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
