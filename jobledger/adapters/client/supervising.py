"""Waiting for an experiment or a pipeline to end, perhaps with a worker of its own."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jobledger.domain.errors import Unreachable

if TYPE_CHECKING:
    from jobledger.adapters.worker.worker import Worker

_LOOK_EVERY, _TELL_EVERY = 0.05, 0.25
#: How long a wait outlasts a ledger that cannot be reached.
_OUTAGE = 60.0


def wait(
    what: str,
    has_ended: Callable[[], bool],
    look: Callable[[], None] | None,
    timeout: float | None,
    errors: Sequence[BaseException] = (),
) -> None:
    """`look` is called now and then meanwhile. An error that appears in `errors` is raised."""
    began = heard_at = due = time.monotonic()
    while not errors:
        now = time.monotonic()
        try:
            if has_ended():
                return
            if look and now >= due:
                look()
                # Looking takes at most a twentieth of the time, however much there is to see.
                due = now + max(_TELL_EVERY, 20 * (time.monotonic() - now))
            heard_at = now
        except Unreachable:
            if now - heard_at > _OUTAGE:
                raise
        if timeout is not None and now - began >= timeout:
            raise TimeoutError(f"{what} has not ended after {timeout:g} s")
        time.sleep(_LOOK_EVERY)
    raise errors[0]


@contextmanager
def working(worker: "Worker") -> Iterator[list[BaseException]]:
    """Run the worker in a thread. The list gets the error that ends it, if one does."""
    errors: list[BaseException] = []

    def run() -> None:
        try:
            worker.run()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="jobledger-worker")
    thread.start()
    try:
        yield errors
    finally:
        worker.stop()
        thread.join()
