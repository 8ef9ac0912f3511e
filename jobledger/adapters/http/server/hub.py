"""Listening to the database once, for every client that waits for news."""

import asyncio
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from jobledger.domain.errors import JobledgerError
from jobledger.engine.engine import Engine
from jobledger.engine.messages import HEARTBEAT

#: Notices that come closer together than this many seconds are passed on as one.
_GATHER = 0.02

logger = logging.getLogger("jobledger.server")


class News:
    """Those that wait for one kind of notice, the longest-waiting first."""

    def __init__(self) -> None:
        # Another server's marks, or this one's before a restart, must never look current.
        self._server, self._count = os.urandom(4).hex(), 0
        self._waiting: dict[asyncio.Future[None], None] = {}

    @property
    def mark(self) -> str:
        return f"{self._server}.{self._count}"

    async def after(self, mark: str | None, seconds: float) -> None:
        """Wait until there has been news since the mark was current, or for so long."""
        if mark != self.mark:
            return
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[future] = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await future
        finally:
            self._waiting.pop(future, None)

    def announce(self) -> None:
        self._count += 1
        while self._waiting:
            self.wake_one()

    def wake_one(self) -> None:
        if future := next(iter(self._waiting), None):
            del self._waiting[future]
            if not future.done():
                future.set_result(None)


class Hub:
    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        self._open_engine = open_engine
        self.events, self.work = News(), News()
        #: Streams end when this is set, or the server would wait for them for ever.
        self.is_closing = False
        self._resting: Counter[str] = Counter()
        self._threads = [
            threading.Thread(target=self._listen, args=[each], name="jobledger-hub", daemon=True)
            for each in (False, True)
        ]

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self.is_closing = True
        self.events.announce()
        self.work.announce()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    @contextmanager
    def keeping(self, worker: str) -> Iterator[None]:
        """Renew the worker's lease meanwhile, if it holds no job."""
        self._resting[worker] += 1
        try:
            yield
        finally:
            self._resting[worker] -= 1
            if not self._resting[worker]:
                del self._resting[worker]

    def _listen(self, is_for_work: bool) -> None:
        news, head, beat_at = self.work if is_for_work else self.events, 0, 0.0
        with closing(self._open_engine()) as engine, closing(engine.watch(is_for_work)) as watch:
            while not self.is_closing:
                if watch.wait(HEARTBEAT / 4):
                    self._loop.call_soon_threadsafe(news.announce)
                    time.sleep(_GATHER)
                if time.monotonic() < beat_at:
                    continue
                beat_at = time.monotonic() + HEARTBEAT
                try:
                    if is_for_work:
                        engine.keep_idle_leases(list(self._resting))
                        # One idle worker a second does the upkeep that each would do by itself.
                        self._loop.call_soon_threadsafe(news.wake_one)
                    elif head != (head := engine.head()):
                        # A notice can be lost.
                        self._loop.call_soon_threadsafe(news.announce)
                except JobledgerError as error:
                    logger.warning("%s", error)
