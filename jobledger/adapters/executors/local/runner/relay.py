"""Carrying a command's output to the runner's files.

A command gets pipes, because `echo x > /dev/stderr` would empty a file of all that came before.
"""

import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress

_PIECE = 1 << 16


class Relay:
    """The pipes serve one command after another."""

    def __init__(self, on_loss: Callable[[int, OSError], None]) -> None:
        self._on_loss = on_loss
        self._pipes = {standard: os.pipe() for standard in (1, 2)}
        child_ended, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self._targets = {source: standard for standard, (source, _) in self._pipes.items()}
        self._shared: dict[int, int] = {}
        self._readable = select.poll()
        for source in (child_ended, *self._targets):
            self._readable.register(source, select.POLLIN)

    def connect(self, kept: dict[int, int], shared: dict[int, int]) -> list[tuple[int, int, int]]:
        """The file actions for the next command. The arguments are those of `Streams`."""
        self._shared = shared
        for _, end in self._pipes.values():
            os.set_blocking(end, True)  # The last command may have changed that.
        return [(os.POSIX_SPAWN_DUP2, self._pipes[to][1], each) for each, to in kept.items()]

    def wait(self, seconds: float | None = None) -> bool:
        """Wait for a child to end, or for output, and copy it. False if neither came."""
        ready = self._readable.poll(None if seconds is None else seconds * 1000)
        for source, _ in ready:
            data = os.read(source, _PIECE)
            if standard := self._targets.get(source):
                try:
                    _write(standard, data)
                except OSError as error:
                    self._on_loss(standard, error)
                if standard in self._shared:
                    with suppress(OSError):  # It is only a copy.
                        _write(self._shared[standard], data)
        return bool(ready)

    def drain(self) -> None:
        while self.wait(0):
            pass


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
