"""The threads that talk to the database, each with an engine of its own."""

import asyncio
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

from jobledger.domain.errors import JobledgerError
from jobledger.engine.engine import Engine

T = TypeVar("T")
Lane = Literal["quick", "sync", "slow", "large"]

#: Syncs take turns on the decision lock anyway, and one thread remembers every worker's jobs.
#: Work that reads the whole log has its own threads, so that it delays nothing else.
#: Requests with large bodies go one at a time, which bounds the server's memory.
THREADS: dict[Lane, int] = {"quick": 8, "sync": 1, "slow": 2, "large": 1}
#: Only glibc has it.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


class Lanes:
    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        self.open_engine = open_engine
        #: How many syncs there have been.
        self.syncs = 0
        self._local = threading.local()
        self._engines: list[Engine] = []
        self._pools = {
            lane: ThreadPoolExecutor(count, f"jobledger-{lane}") for lane, count in THREADS.items()
        }

    async def run(self, lane: Lane, work: Callable[[Engine], T], sheds: bool = False) -> T:
        """If it `sheds`, the memory that the work took then goes back to the system."""
        self.syncs += lane == "sync"
        return await asyncio.wrap_future(self._pools[lane].submit(self._with_engine, work, sheds))

    def _with_engine(self, work: Callable[[Engine], T], sheds: bool) -> T:
        if not hasattr(self._local, "engine"):
            self._local.engine = self.open_engine()
            self._engines.append(self._local.engine)
        try:
            return work(self._local.engine)
        except JobledgerError as error:
            # Its frames would keep all that was decoded, until the garbage collector next ran.
            error.__context__ = None
            raise error.with_traceback(None) from None
        finally:
            if sheds:
                self._local.engine.close()  # A connection's buffers never shrink.
                _trim(0)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
        for engine in self._engines:
            engine.close()
