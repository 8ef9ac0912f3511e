"""What is asked of a file server, whatever its scheme."""

import os
import time
from collections.abc import Callable
from typing import Protocol

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.quantities import format_duration, parse_duration

_TIMEOUT = "JOBLEDGER_TRANSFER_TIMEOUT"


class Server(Protocol):
    """An LFN here begins with `/`, and has no empty, `.` or `..` part. It is never a pattern.

    A `ConnectionError` or a `TimeoutError` means that the server is not worth asking again.
    """

    def fetch(self, lfn: str, target: str) -> None:
        """Raises `FileNotFoundError` if the server has no such file."""

    def create(self, lfn: str, source: str) -> None:
        """Raises `FileExistsError` rather than replace a file."""

    def remove(self, lfn: str) -> None: ...

    def close(self) -> None: ...


class Unwanted(Refused):
    """The attempt was cancelled, or its worker is stopping."""


class Progress:
    """Tells a transfer that is slow from one that is dead, or that nobody waits for."""

    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        self.is_wanted = is_wanted
        self.last_at = time.monotonic()
        try:
            #: For how many seconds a server may be silent.
            self.timeout = parse_duration(os.environ.get(_TIMEOUT) or "60s")
        except BadInput as error:
            raise Refused(f"the worker's {_TIMEOUT}: {error}") from None
        if self.timeout <= 0:
            raise Refused(f"the worker's {_TIMEOUT} must be above 0")

    def made(self, *_: object, **__: object) -> None:
        """Takes any arguments, so that it can be any library's callback."""
        self.last_at = time.monotonic()
        if not self.is_wanted():
            raise Unwanted("the transfer was stopped")


def silence(seconds: float) -> TimeoutError:
    return TimeoutError(f"it was silent for {format_duration(seconds)}")


def check_inside(real_path: str, real_root: str) -> None:
    if os.path.commonpath([real_path, real_root]) != real_root:
        raise Refused("a symbolic link leads out of the storage directory")


def partial_name() -> str:
    """What a file is called until it is whole."""
    return f".jobledger-{os.urandom(8).hex()}.partial"
