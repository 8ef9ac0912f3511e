"""Asking a worker to stop, from a signal handler or another thread."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType


class Stopping:
    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._deadline: float | None = None
        #: Readable once a stop has been asked for.
        self.descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self.signal: int | None = None
        #: When the first signal came, by `time.monotonic_ns`.
        self.signalled_at: int | None = None

    def __del__(self) -> None:
        os.close(self.descriptor)

    @property
    def is_asked(self) -> bool:
        return self._deadline is not None

    @property
    def is_overdue(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def ask(self) -> None:
        """Running jobs get the grace time to finish; asked twice, they get none."""
        self._deadline = time.monotonic() + (0 if self.is_asked else self._grace)
        os.eventfd_write(self.descriptor, 1)

    def acknowledge(self) -> None:
        if self.is_asked:
            with suppress(BlockingIOError):
                os.eventfd_read(self.descriptor)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Only the main thread can take signals, and one that is ignored stays so."""

        def handle(number: int, frame: FrameType | None) -> None:
            self.signal, self.signalled_at = number, self.signalled_at or time.monotonic_ns()
            self.ask()

        numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
        is_main = threading.current_thread() is threading.main_thread()
        taken = [n for n in numbers if is_main and signal.getsignal(n) is not signal.SIG_IGN]
        before = {number: signal.signal(number, handle) for number in taken}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
