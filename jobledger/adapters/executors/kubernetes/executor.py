"""Runs each attempt as an object on a Kubernetes cluster."""

import asyncio
import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from jobledger.adapters.executors.contract import AttemptId, Observations, Workplace
from jobledger.adapters.executors.kubernetes import (
    complaints,
    credentials,
    kinds,
    settings,
    sweeping,
)
from jobledger.adapters.executors.kubernetes.api import Outage, Rejected
from jobledger.adapters.executors.kubernetes.attempt import Attempt
from jobledger.adapters.executors.kubernetes.cluster import Cluster
from jobledger.adapters.executors.kubernetes.files import storage_root
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import Refused
from jobledger.domain.job.reports import End, Report, Return
from jobledger.domain.matching import Room
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order

_LIVE_OUTPUT_EVERY = 0.1


class KubernetesExecutor:
    """An event loop in a thread of its own talks to the cluster, so no call here waits for it."""

    def __init__(self, workplace: Workplace) -> None:
        self._settings = settings.read(workplace.site.description.options)
        api = credentials.connect(self._settings)
        self._free = workplace.capacity
        #: Orders for which there is no room yet.
        self._queued: dict[AttemptId, tuple[Order, Site]] = {}
        self._held: dict[AttemptId, Attempt] = {}
        #: Those that have not been reported yet, and their tasks. Only the loop uses it.
        self._working: dict[Attempt, asyncio.Task[None]] = {}
        self._seen = Observations()
        self._lock = threading.Lock()
        self._error: BaseException | None = None
        self._news = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._loop = asyncio.new_event_loop()
        self._cluster = Cluster(api, workplace, self._loop, self._fail)
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="jobledger-kubernetes", daemon=True
        )
        self._thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()
        except BaseException:
            self.close()
            raise

    def room(self) -> Room:
        """None during an outage, so that waiting jobs are free to go to another site."""
        return Room(Resources(0, 0, 0) if self._cluster.api.is_down else self._free)

    def start(self, orders: Sequence[Order], site: Site) -> None:
        self._queued |= {(order.job, order.attempt): (order, site) for order in orders}
        self._admit()

    def poll(self) -> Observations:
        if self._error is not None:
            raise self._error
        with suppress(BlockingIOError):
            os.eventfd_read(self._news)
        with self._lock:
            seen, self._seen = self._seen, Observations()
        for report in seen.reports:
            id = report.job, report.attempt
            if isinstance(report, End | Return) and (attempt := self._held.pop(id, None)):
                self._free = self._free.less(attempt.order.needs, -1)
                seen.streamed += [id] if attempt.output.streamed else []
                seen.measurements += attempt.output.last_metrics()
        self._admit()
        return seen

    def descriptors(self) -> list[int]:
        return [self._news]

    def backlog(self) -> float:
        return 0

    def held(self) -> set[AttemptId]:
        with self._lock:
            unpolled = [(report.job, report.attempt) for report in self._seen.reports]
        return {*self._queued, *self._held, *unpolled}

    def cancel(self, attempts: Collection[AttemptId]) -> None:
        wanted = set(attempts)
        self._queued = {id: each for id, each in self._queued.items() if id not in wanted}
        self._tell(lambda attempt: attempt.cancel() if attempt.id in wanted else None)

    def withdraw(self, reason: str) -> None:
        while self._queued:
            self._report(Return(*self._queued.popitem()[0], reason))
        self._tell(lambda attempt: attempt.withdraw(reason))

    def preempt(self, reason: str) -> None:
        self.withdraw(reason)
        self._tell(lambda attempt: attempt.preempt(reason))

    def close(self) -> None:
        self.preempt("its worker was stopped")
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._cluster.transfers.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        os.close(self._news)

    def _admit(self) -> None:
        for id, (order, site) in list(self._queued.items()):
            if not self._free.room_for(order.needs):
                return
            del self._queued[id]
            attempt = Attempt(self._cluster, order, site, self._report)
            self._held[attempt.id], self._free = attempt, self._free.less(order.needs)
            self._loop.call_soon_threadsafe(self._begin, attempt)

    async def _open(self) -> None:
        cluster, api = self._cluster, self._cluster.api
        try:
            await api.ask("GET", api.path(kinds.POD), limit=1)
        except Rejected as rejected:
            raise Refused(
                f"the cluster refuses this worker: {rejected}. See docs/kubernetes.md for its Role"
            ) from None
        except Outage as outage:
            api.note(outage)
        cluster.watch(kinds.POD)
        cluster.spawn(sweeping.keep_sweeping(cluster, storage_root(self._settings)))
        cluster.spawn(complaints.keep_listening(cluster))
        cluster.spawn(self._stream())

    async def _close(self) -> None:
        """No report can be sent now, so this waits only until attempts are off the cluster."""
        while any(not (each.is_removed or task.done()) for each, task in self._working.items()):
            await asyncio.sleep(0.02)
        await self._cluster.close()
        await self._loop.shutdown_asyncgens()
        await self._loop.shutdown_default_executor()

    async def _stream(self) -> None:
        while True:
            await asyncio.sleep(_LIVE_OUTPUT_EVERY)
            pieces = [piece for each in self._working for piece in each.output.live()]
            metrics = [some for each in self._working for some in each.output.live_metrics()]
            if pieces or metrics:
                with self._lock:
                    self._seen.output += pieces
                    self._seen.measurements += metrics
                os.eventfd_write(self._news, 1)

    def _begin(self, attempt: Attempt) -> None:
        task = self._working[attempt] = self._cluster.spawn(attempt.run())
        task.add_done_callback(lambda _: self._working.pop(attempt))

    def _tell(self, message: Callable[[Attempt], None]) -> None:
        def to_each() -> None:
            for attempt in self._working:
                message(attempt)

        self._loop.call_soon_threadsafe(to_each)

    def _report(self, report: Report) -> None:
        with self._lock:
            self._seen.reports.append(report)
        os.eventfd_write(self._news, 1)

    def _fail(self, error: BaseException) -> None:
        self._error = error
        os.eventfd_write(self._news, 1)
