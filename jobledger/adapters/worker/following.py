"""Keeping the log's followers and hashes near its head, so that a later question need not wait.

The same thread applies the retention policy.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from jobledger.domain.errors import JobledgerError, Unreachable
from jobledger.engine.port import Port

#: Seconds between steps while the worker is busy or there is nothing to do.
_EVERY = 5.0

logger = logging.getLogger("jobledger.worker")


@contextmanager
def following(port: Port, progress: Callable[[], int]) -> Iterator[None]:
    """Jobs come first: steps follow each other at once only while `progress` stands still."""
    done = threading.Event()

    def follow() -> None:
        pause, complaint = _EVERY, None
        with closing(port):
            while not done.wait(pause):
                before, pause = progress(), _EVERY
                try:
                    is_behind = port.proof.catch_up() | (not port.past.catch_up().is_done)
                    is_behind |= port.retention.keep_up()
                except Unreachable:
                    continue
                except JobledgerError as error:
                    if str(error) != complaint:
                        logger.warning("cannot follow the log: %s", complaint := str(error))
                    continue
                if is_behind and progress() == before:
                    pause = 0.02

    thread = threading.Thread(target=follow, name="jobledger-following", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
