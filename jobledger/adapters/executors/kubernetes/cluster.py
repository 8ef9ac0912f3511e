"""What a worker's attempts share: the API, the watches on it, and the moving of files."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol, TypeVar

from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.kubernetes import kinds, logs, naming
from jobledger.adapters.executors.kubernetes.api import Api
from jobledger.adapters.executors.kubernetes.kinds import Kind, Object
from jobledger.adapters.executors.kubernetes.mirror import mirror
from jobledger.adapters.executors.local.transfers import Transfers
from jobledger.engine.port import Port

T = TypeVar("T")


class Observer(Protocol):
    @property
    def is_waiting(self) -> bool: ...
    def see(self, kind: Kind, item: Object, is_gone: bool) -> None: ...
    def hear(self, complaint: str, is_of_pod: bool) -> None: ...
    def doubt(self) -> None:
        """Changes may have been missed."""


class Cluster:
    """Used only from the executor's event loop."""

    def __init__(
        self,
        api: Api,
        workplace: Workplace,
        loop: asyncio.AbstractEventLoop,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.api, self.workplace = api, workplace
        self.labels = naming.worker_labels(workplace)
        #: By token.
        self.observers: dict[str, Observer] = {}
        self._loop, self._on_error = loop, on_error
        self.transfers = Transfers(workplace.open_port, self._wake)
        self._watched: set[Kind] = set()
        self._splits_logs: bool | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A fault in it stops the worker, and is not lost with the task."""
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def watch(self, kind: Kind) -> None:
        if kind not in self._watched:
            self._watched.add(kind)
            selector = f"{naming.WORKER}={self.labels[naming.WORKER]}"
            self.spawn(mirror(self.api, kind, selector, partial(self._see, kind), self._doubt))

    async def splits_logs(self) -> bool:
        if self._splits_logs is None:
            self._splits_logs = await logs.can_split(self.api)
        return self._splits_logs

    async def transfer(self, work: Callable[[Port], T], uses_storage: bool = False) -> T:
        """Run it in a thread, again and again until the ledger can be reached."""
        finished: asyncio.Future[Future[T]] = self._loop.create_future()

        def then(future: Future[T]) -> None:
            if not finished.cancelled():
                finished.set_result(future)

        self.transfers.start(work, then, uses_storage)
        return (await finished).result()

    async def delete(self, token: str, wanted: list[Kind]) -> list[Object]:
        """Delete an attempt's objects of these kinds, and give the pods among them."""
        pods = []
        for kind in wanted:
            deleted = await self.api.delete(kind, f"{naming.ATTEMPT}={token}")
            pods += deleted if kind == kinds.POD else []
        return pods

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.api.close()

    def _see(self, kind: Kind, item: Object, is_gone: bool) -> None:
        if observer := self.observers.get(item["metadata"]["labels"].get(naming.ATTEMPT)):
            observer.see(kind, item, is_gone)

    def _doubt(self) -> None:
        for observer in self.observers.values():
            observer.doubt()

    def _wake(self) -> None:
        self._loop.call_soon_threadsafe(self.transfers.deliver)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)
