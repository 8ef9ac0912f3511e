"""How a worker's thread and a driver's reach each other, with neither waiting."""

import os
import queue
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from jobledger.adapters.executors.contract import AttemptId, Observations


class Mailbox:
    def __init__(self) -> None:
        #: Set when the driver has something to do.
        self.wake = threading.Event()
        #: Readable when the worker has something to take.
        self.descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._seen, self._lock = Observations(), threading.Lock()
        self._dropped: list[AttemptId] = []

    @property
    def has_calls(self) -> bool:
        return not self._calls.empty()

    def ask(self, call: Callable[[], object]) -> threading.Event:
        """Have the driver's thread make this call. The event is set once it has."""
        self._calls.put(call)
        self._calls.put((done := threading.Event()).set)
        self.wake.set()
        return done

    def make_calls(self) -> None:
        self.wake.clear()
        while self.has_calls:
            self._calls.get()()

    def tell(self, news: Observations, done: Collection[AttemptId] = ()) -> None:
        """`done` are held no longer, once the worker has taken this."""
        if news or done:
            with self._lock:
                for name, items in vars(news).items():
                    getattr(self._seen, name).extend(items)
                self._dropped += done
            self.ring()

    def ring(self) -> None:
        os.eventfd_write(self.descriptor, 1)

    def take(self) -> tuple[Observations, list[AttemptId]]:
        with suppress(BlockingIOError):
            os.eventfd_read(self.descriptor)
        with self._lock:
            taken, self._seen, self._dropped = (self._seen, self._dropped), Observations(), []
        return taken

    def close(self) -> None:
        os.close(self.descriptor)
