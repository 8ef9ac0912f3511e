"""Waiting for one of fsspec's coroutines, for as long as it makes progress."""

import asyncio
import time
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

from fsspec.asyn import get_loop
from fsspec.callbacks import Callback

from jobledger.adapters.storage.server import Progress, silence

T = TypeVar("T")


def callback(progress: Progress) -> Any:
    def note(size: int | None, done: int) -> None:
        # After the last byte the server may have the file, so an upload must run to its end.
        if size is None or done < size:
            progress.made()
        else:
            progress.last_at = time.monotonic()

    return Callback(hooks={"progress": note})


def finish(work: Coroutine[Any, Any, T], progress: Progress, patience: float = 1) -> T:
    """aiohttp's own timeouts either bound a whole transfer, or miss a server that stops reading."""
    future = asyncio.run_coroutine_threadsafe(work, get_loop())
    progress.last_at, limit = time.monotonic(), progress.timeout * patience
    try:
        while not wait([future], 0.1).done:
            silent = time.monotonic() - progress.last_at
            if silent > limit:
                raise silence(limit)
            # One that is moving stops in its callback, and so can clean up after itself.
            if silent > 2 and not progress.is_wanted():
                progress.made()
        if future.exception():
            progress.made()  # A library may have wrapped the callback's refusal in its own error.
        return future.result()
    finally:
        future.cancel()
