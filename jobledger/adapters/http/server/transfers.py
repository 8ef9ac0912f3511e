"""Sending a file or an export, which may take longer than a thread can be spared for."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from fastapi.responses import Response, StreamingResponse
from msgspec import json

from jobledger.adapters.http import problems
from jobledger.adapters.http.problems import TooMany
from jobledger.adapters.http.server.gate import Caller
from jobledger.adapters.http.server.lanes import Lanes
from jobledger.domain.errors import JobledgerError
from jobledger.engine.access.guard import Guard

#: Each of these holds a connection to the database.
MOST_AT_ONCE = 16
_SMALL = 4 << 20
#: A job's output is never a page, whatever it looks like.
_HEADERS = {"Content-Disposition": "attachment"}

Source = Callable[[Guard], Iterable[bytes]]


def _if_small(pieces: Iterable[bytes]) -> bytes | None:
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > _SMALL:
            return None
    return bytes(data)


class Transfers:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._open = lanes, 0

    async def file(self, caller: Caller, source: Source) -> Response:
        data = await caller.run(lambda guard: _if_small(source(guard)))
        if data is None:
            return await self.stream(caller, source, "application/octet-stream")
        return Response(data, media_type="application/octet-stream", headers=_HEADERS)

    async def stream(self, caller: Caller, source: Source, media_type: str) -> Response:
        pieces = self._pieces(caller, source)
        # Whatever is wrong with the request shows here, while there can still be a status.
        first = await anext(pieces, b"")

        async def whole() -> AsyncIterator[bytes]:
            yield first
            try:
                async for piece in pieces:
                    yield piece
            except JobledgerError as error:
                # It is too late for a status, but lines can end with one that says why.
                if media_type == "application/x-ndjson":
                    yield json.encode(problems.of(error)) + b"\n"
                raise

        return StreamingResponse(whole(), media_type=media_type, headers=_HEADERS)

    async def _pieces(self, caller: Caller, source: Source) -> AsyncIterator[bytes]:
        if self._open >= MOST_AT_ONCE:
            raise TooMany(f"the server sends {MOST_AT_ONCE} large files at once at most")

        def read() -> Iterator[bytes]:
            engine = self._lanes.open_engine()
            try:
                yield from source(caller.guard(engine))
            finally:
                engine.close()

        self._open += 1
        thread, reader = ThreadPoolExecutor(1, "jobledger-transfer"), read()
        try:
            while pieces := await asyncio.wrap_future(thread.submit(list, islice(reader, 1))):
                yield pieces[0]
        finally:
            self._open -= 1
            thread.submit(reader.close)  # type: ignore[attr-defined]
            thread.shutdown(wait=False)
