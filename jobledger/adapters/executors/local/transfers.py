"""Moving files in the background, so that a large one delays no heartbeat."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from jobledger.domain.errors import Unreachable
from jobledger.engine.port import Port

T = TypeVar("T")


class Transfers:
    def __init__(self, open_port: Callable[[], Port], wake: Callable[[], None]) -> None:
        self._open_port, self._wake = open_port, wake
        self._threads = ThreadPoolExecutor(2, "jobledger-transfer")
        # A slow file server must not hold up the jobs that need none.
        self._storage_threads = ThreadPoolExecutor(4, "jobledger-storage")
        self._ports: queue.SimpleQueue[Port] = queue.SimpleQueue()
        self._finished: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._closing = threading.Event()

    def is_open(self) -> bool:
        return not self._closing.is_set()

    def start(
        self,
        work: Callable[[Port], T],
        then: Callable[[Future[T]], None],
        uses_storage: bool = False,
    ) -> None:
        """`work` is repeated until the ledger can be reached. `deliver` calls `then`."""

        def done(future: Future[T]) -> None:
            self._finished.put(lambda: then(future))
            self._wake()

        threads = self._storage_threads if uses_storage else self._threads
        threads.submit(self._persist, work).add_done_callback(done)

    def deliver(self) -> None:
        while not self._finished.empty():
            self._finished.get()()

    def close(self) -> None:
        self._closing.set()
        self._threads.shutdown(cancel_futures=True)
        self._storage_threads.shutdown(cancel_futures=True)
        while not self._ports.empty():
            self._ports.get().close()

    def _persist(self, work: Callable[[Port], T]) -> T:
        try:
            port = self._ports.get_nowait()
        except queue.Empty:
            port = self._open_port()
        try:
            while True:
                with suppress(Unreachable):
                    return work(port)
                if self._closing.wait(0.5):
                    raise Unreachable("the worker is stopping")
        finally:
            self._ports.put(port)
