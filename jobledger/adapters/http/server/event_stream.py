"""The log as server-sent events. A reader's whole state is its position in the log."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from fastapi import Response
from msgspec import json
from starlette.types import Receive, Scope, Send

from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.http import problems
from jobledger.adapters.http.server.gate import Caller
from jobledger.adapters.http.server.hangup import unless_hung_up
from jobledger.adapters.http.server.hub import Hub
from jobledger.domain.errors import JobledgerError
from jobledger.engine.messages import AuditQuery
from jobledger.engine.port import Port

MEDIA_TYPE = "text/event-stream"
MOST_STREAMS, MOST_FOR_A_TOKEN = 500, 200
#: Seconds of silence before a keep-alive, and for which a reader may take nothing.
KEEP_ALIVE, PATIENCE = 15.0, 60.0
#: No more events than these are held for a reader, however slow it is.
_PAGE = 200
#: Together, readers that have caught up look this often a second at most, to leave room for work.
_LOOKS = 200


class Readers:
    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._open.total()

    @contextmanager
    def place(self, token: str) -> Iterator[None]:
        if len(self) >= MOST_STREAMS or self._open[token] >= MOST_FOR_A_TOKEN:
            raise problems.TooMany(
                f"a token may have {MOST_FOR_A_TOKEN} streams open, and the server {MOST_STREAMS}"
            )
        self._open[token] += 1
        try:
            yield
        finally:
            self._open -= Counter([token])


class EventStream(Response):
    def __init__(
        self, hub: Hub, readers: Readers, who: Caller, query: AuditQuery, after: int
    ) -> None:
        self._hub, self._readers, self._who = hub, readers, who
        self._query, self._position = query, after
        self.background = None
        # The second keeps nginx from holding events back.
        self.raw_headers = [(b"content-type", MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._readers.place(self._who.token.id):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await unless_hung_up(receive, self._send(send))

    async def _send(self, send: Send) -> None:
        with suppress(TimeoutError):
            async for text in self._texts():
                async with asyncio.timeout(PATIENCE):
                    await send({"type": "http.response.body", "body": text, "more_body": True})
            async with asyncio.timeout(PATIENCE):
                await send({"type": "http.response.body"})

    async def _texts(self) -> AsyncIterator[bytes]:
        news, due = self._hub.events, time.monotonic() + KEEP_ALIVE
        # An id with no data dispatches nothing, and tells a reader where to resume.
        yield b"retry: 1000\nid: %d\n\n" % self._position
        while not self._hub.is_closing:
            mark = news.mark
            try:
                text, is_done = await self._who.use(self._read)
                if text:
                    # The token may have been revoked before some of these were recorded.
                    await self._who.use(lambda _: None)
            except JobledgerError as error:
                yield b"event: end\ndata: %b\n\n" % json.encode(problems.of(error))
                return
            if text or time.monotonic() >= due:
                yield text or b": keep-alive\nid: %d\n\n" % self._position
                due = time.monotonic() + KEEP_ALIVE
            if is_done:
                await asyncio.sleep(len(self._readers) / _LOOKS)
                await news.after(mark, due - time.monotonic())

    def _read(self, port: Port) -> tuple[bytes, bool]:
        page = port.audit(self._query, self._position, _PAGE)
        self._position = max(page.position, self._position)
        texts = (
            b"id: %d\ndata: %b\n\n" % (event.position, json.encode(EventInfo.of(event)))
            for event in page.events
        )
        return b"".join(texts), page.done
