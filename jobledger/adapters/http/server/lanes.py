"""The threads that talk to the database, each with an engine of its own."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

from jobledger.engine.engine import Engine

T = TypeVar("T")
Lane = Literal["quick", "sync", "slow"]

#: Syncs take turns on the decision lock anyway, and one thread remembers every worker's jobs.
#: Work that reads the whole log has its own threads, so that it delays nothing else.
THREADS: dict[Lane, int] = {"quick": 8, "sync": 1, "slow": 2}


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

    async def run(self, lane: Lane, work: Callable[[Engine], T]) -> T:
        self.syncs += lane == "sync"
        return await asyncio.wrap_future(self._pools[lane].submit(self._with_engine, work))

    def _with_engine(self, work: Callable[[Engine], T]) -> T:
        if not hasattr(self._local, "engine"):
            self._local.engine = self.open_engine()
            self._engines.append(self._local.engine)
        return work(self._local.engine)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
        for engine in self._engines:
            engine.close()
