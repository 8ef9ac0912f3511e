"""Storage on a web server: read with GET, and written with PUT where the server takes it."""

import os
from collections.abc import Coroutine
from pathlib import PurePosixPath
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from jobledger.adapters.storage import watching
from jobledger.adapters.storage.server import Progress
from jobledger.domain.errors import Refused

T = TypeVar("T")
_PIECE = 256 << 10


class _NoParent(Refused):
    """A WebDAV server makes no directories unasked."""


def connect(url: str, progress: Progress) -> "WebServer":
    try:
        base = URL(url)
    except ValueError:
        base = URL()
    if not base.host:
        raise Refused("it is not a valid URL: write http://HOST:PORT/PATH")
    return WebServer(base, progress)


class WebServer:
    def __init__(self, base: URL, progress: Progress) -> None:
        self._base, self._progress = base, progress
        # A checksum is of the stored bytes, so a .gz file must not be unpacked on the way.
        session = {
            "auto_decompress": False,
            "headers": {"Accept-Encoding": "identity"},
            "timeout": aiohttp.ClientTimeout(),
            "trust_env": True,
        }
        self._files = HTTPFileSystem(client_kwargs=session, encoded=True, skip_instance_cache=True)
        self._session: aiohttp.ClientSession = self._finish(self._files.set_session())

    def fetch(self, lfn: str, target: str) -> None:
        self._finish(
            self._files._get_file(
                self._url(lfn), target, _PIECE, watching.callback(self._progress),
                raise_for_status=_check_file,
            )
        )  # fmt: skip

    def create(self, lfn: str, source: str) -> None:
        # Asked first, since not every server heeds If-None-Match.
        if self._finish(self._files._exists(self._url(lfn))):
            raise FileExistsError
        try:
            self._put(lfn, source)
        except _NoParent:
            for parent in reversed(PurePosixPath(lfn).parents):
                self._finish(self._ask("MKCOL", f"{parent}/".replace("//", "/"), check=False))
            self._put(lfn, source)

    def remove(self, lfn: str) -> None:
        self._finish(self._ask("DELETE", lfn, check=True))

    def close(self) -> None:
        self._finish(self._session.close())

    def _put(self, lfn: str, source: str) -> None:
        headers = {"Content-Length": str(os.path.getsize(source)), "If-None-Match": "*"}
        # A redirect could turn it into a GET, which would succeed and store nothing.
        self._finish(
            self._files._put_file(
                source, self._url(lfn), _PIECE, watching.callback(self._progress), "put",
                headers=headers, allow_redirects=False, raise_for_status=_check,
            )
        )  # fmt: skip

    async def _ask(self, method: str, lfn: str, check: bool) -> None:
        url = URL(self._url(lfn), encoded=True)
        async with self._session.request(method, url, allow_redirects=False) as response:
            if check:
                await _check(response)

    def _url(self, lfn: str) -> str:
        base = self._base
        path = base.raw_path.rstrip("/") + quote(lfn)
        query = f"?{base.raw_query_string}" if base.raw_query_string else ""
        return f"{base.with_path(path, encoded=True)}{query}"

    def _finish(self, work: Coroutine[Any, Any, T]) -> T:
        """Some of aiohttp's messages hold the whole URL, which could hold a token."""
        try:
            return watching.finish(work, self._progress)
        except aiohttp.ClientConnectorError as error:
            cause = error.os_error
            is_plain = isinstance(cause, ConnectionError) and cause.errno
            reason = os.strerror(cause.errno or 0) if is_plain else cause.strerror or cause
            raise ConnectionError(f"cannot connect: {reason}") from None
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
            raise ConnectionError("the connection broke before the transfer ended") from None
        except aiohttp.ClientError as error:
            raise Refused(f"its answer cannot be used ({type(error).__name__})") from None


async def _check_file(response: aiohttp.ClientResponse) -> None:
    if response.status in (404, 410):
        raise FileNotFoundError
    await _check(response)
    if response.url.path.endswith("/"):
        raise Refused("it is a directory, not a file")


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status == 412:
        raise FileExistsError
    if not 200 <= response.status < 300:
        kind = _NoParent if response.status == 409 else Refused
        raise kind(f"it answered {response.method} with {response.status} {response.reason}")
