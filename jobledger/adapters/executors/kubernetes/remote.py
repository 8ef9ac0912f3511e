"""One attempt's objects on the cluster: making them, knowing their state, and removing them."""

import asyncio
import time
from contextlib import suppress

from jobledger.adapters.executors.kubernetes import kinds, naming
from jobledger.adapters.executors.kubernetes.api import Rejected
from jobledger.adapters.executors.kubernetes.cluster import Cluster
from jobledger.adapters.executors.kubernetes.kinds import Kind, Object
from jobledger.adapters.executors.kubernetes.picture import Picture


class Remote:
    def __init__(self, cluster: Cluster, token: str) -> None:
        self._cluster, self._api, self.token = cluster, cluster.api, token
        self.picture = Picture("", "")
        #: The kinds that were sent for, answered or not.
        self._sent: list[Kind] = []
        self._workload: Kind | None = None
        self._sending: asyncio.Future[Object] | None = None
        self.is_in_doubt = False
        self._changed = asyncio.Event()

    @property
    def may_exist(self) -> bool:
        return self._workload is not None

    @property
    def is_waiting(self) -> bool:
        return self.may_exist and not self.picture.has_begun

    def hear(self, complaint: str, is_of_pod: bool) -> None:
        self.picture.complaints[is_of_pod] = complaint
        self.wake()

    def see(self, kind: Kind, item: Object, is_gone: bool) -> None:
        (self.picture.see_pod if kind == kinds.POD else self.picture.see_workload)(item, is_gone)
        self.wake()

    def doubt(self) -> None:
        self.is_in_doubt = True
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def change(self, until: float | None = None) -> None:
        """Wait for news, or until that monotonic time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if until is None else until - time.monotonic()):
                await self._changed.wait()
        self._changed.clear()
        if self.is_in_doubt:
            await self.refresh()

    async def create(self, kind: Kind, item: Object, picture: Picture | None = None) -> None:
        """Once, however many answers are lost. The workload comes with its picture."""
        self._sent.append(kind)
        if picture:
            self.picture, self._workload = picture, kind
            self._cluster.watch(kind)

        async def send() -> None:
            # If the watch has seen it, it was made, even if someone has deleted it since.
            if not (picture and picture.workload):
                request = self._api.ask(
                    "POST", self._api.path(kind), item, fieldValidation="Strict"
                )
                self._sending = asyncio.ensure_future(request)
                await asyncio.shield(self._sending)

        try:
            await self._api.persist(send)
        except Rejected as rejected:
            if rejected.reason != "AlreadyExists":
                self._sent.pop()
                self._workload = None
                self._api.rediscover()
                raise

    async def refresh(self) -> None:
        """Read its state afresh, where a watch that lags would mislead."""
        assert self._workload is not None
        self.is_in_doubt, picture = False, self.picture
        known = set(picture.pods)
        # Pods are read last, so that they are at least as new as the state that they explain.
        with suppress(Rejected):
            workload = await self._api.get(self._api.path(self._workload, self.token))
            pods = await self._api.find(kinds.POD, f"{naming.ATTEMPT}={self.token}")
            if workload is None:
                picture.is_gone = True
            else:
                picture.see_workload(workload, False)
            for pod in pods:
                picture.see_pod(pod, False)
            for uid in known - {pod["metadata"]["uid"] for pod in pods}:
                picture.pods[uid].is_gone = True

    async def stop(self) -> None:
        """Delete the workload, and then its pods without waiting for the garbage collector."""
        if self._sending:
            # A deletion must not overtake the request that makes it.
            await asyncio.gather(self._sending, return_exceptions=True)
        if self._workload:
            for pod in await self._cluster.delete(self.token, [self._workload, kinds.POD]):
                self.picture.see_pod(pod, False)

    async def stopped(self, seconds: float, but: str | tuple[()] = ()) -> bool:
        """Wait for the pods, but for some replicas. False if one lasts, as on a lost node."""
        until, pods = time.monotonic() + seconds, self.picture.pods.values()
        while not all(pod.is_gone or pod.has_ended or pod.replica.startswith(but) for pod in pods):
            if time.monotonic() >= until:
                return False
            await self.change(until)
        return True

    async def remove_the_rest(self) -> None:
        rest = [kind for kind in dict.fromkeys(self._sent) if kind != self._workload]
        await self._cluster.delete(self.token, rest)
