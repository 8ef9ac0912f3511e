"""An attempt's output: the chief's log as it comes, and the end of the other replicas' logs."""

import asyncio
import os
import shutil
from collections.abc import Iterable, Iterator

from jobledger.adapters.executors.contract import AttemptId
from jobledger.adapters.executors.kubernetes import logs
from jobledger.adapters.executors.kubernetes.cluster import Cluster
from jobledger.adapters.executors.kubernetes.picture import Picture, Pod, exit_of
from jobledger.adapters.executors.local import collection
from jobledger.adapters.trials.reader import Reader
from jobledger.domain.job.events import File
from jobledger.domain.trial.metrics import Measurements
from jobledger.engine.messages import Piece, Stream

_MOST_TAILS = 16
#: The seconds for which one trial's metrics may hold up the event loop.
_TURN = 0.05
_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")


class Output:
    def __init__(self, cluster: Cluster, id: AttemptId, directory: str, is_trial: bool) -> None:
        self._cluster, self._id, self._directory = cluster, id, directory
        self._logs: list[logs.Log] = []
        self._followers: list[asyncio.Task[None]] = []
        self._tails: list[bytes] = []
        self._note: str | None = None
        self._metrics = Reader(id, self._path("stdout")) if is_trial else None
        self._is_sealed = False
        #: How many bytes of each stream have been sent while it ran.
        self.streamed: dict[Stream, int] = {}

    def begin_with(self, notices: Iterable[str]) -> None:
        with open(self._path("stderr"), "a") as file:
            file.writelines(f"jobledger: {notice}\n" for notice in notices)

    def copy_to(self, path: str) -> None:
        with open(path, "wb") as whole:
            for stream in filter(os.path.exists, map(self._path, _STREAMS)):
                with open(stream, "rb") as file:
                    shutil.copyfileobj(file, whole)

    def follow(self, chief: Pod | None, is_split: bool) -> None:
        """Begins once the chief has a log."""
        if chief is None or chief.run is None or self._logs:
            return
        for stream in _STREAMS if is_split else _STREAMS[:1]:
            asked = stream.title() if is_split else None
            self._logs.append(logs.Log(self._cluster.api, chief, asked, self._path(stream)))
        self._followers = [self._cluster.spawn(log.follow()) for log in self._logs]

    async def before_deletion(self, picture: Picture, culprit: Pod | None) -> None:
        """Logs go with their pods, though an open stream lasts to the container's end."""
        if self._logs:
            waits = [asyncio.ensure_future(log.is_connected.wait()) for log in self._logs]
            for late in (await asyncio.wait(waits, timeout=2))[1]:
                late.cancel()
        wanted = [
            (pod, each["name"])
            for pod in sorted(picture.pods.values(), key=lambda p: (p is not culprit, p.replica))
            for each in pod.containers
            if (each["name"] == pod.container and pod.run and pod is not picture.chief)
            or (each["name"] != pod.container and (exit_of(each) or {}).get("exitCode"))
        ][:_MOST_TAILS]
        texts = await asyncio.gather(*(logs.tail(self._cluster.api, *each) for each in wanted))
        for (pod, container), text in zip(wanted, texts, strict=True):
            name = pod.replica if container == pod.container else container
            self._tails += [b"[%b] %b\n" % (name.encode(), line) for line in text.splitlines()]

    async def finish(self) -> None:
        self.abandon()
        await asyncio.gather(*self._followers, return_exceptions=True)
        for log in self._logs:
            self._note = await log.finish() or self._note

    def abandon(self) -> None:
        for follower in self._followers:
            follower.cancel()

    def live(self) -> Iterator[Piece]:
        for stream in _STREAMS if self._logs else ():
            sent = self.streamed.get(stream, 0)
            if data := collection.unsent(self._path(stream), 0, sent):
                self.streamed[stream] = sent + len(data)
                yield Piece(*self._id, stream, sent, data)

    def live_metrics(self) -> list[Measurements]:
        if self._metrics is None or self._is_sealed:
            return []
        self._metrics.read(_TURN)
        return list(self._metrics.take())

    def last_metrics(self) -> list[Measurements]:
        """Those that `keep` has read."""
        return list(self._metrics.take()) if self._metrics else []

    def seal(self) -> None:
        self._is_sealed = True
        if self._tails:
            with open(self._path("stderr"), "ab") as file:
                file.writelines(self._tails)

    def keep(self, store: collection.Store) -> tuple[File, ...]:
        if self._metrics:
            self._metrics.finish(self._path("stderr"))
        kept = {s: collection.keep_stream(s, self._path(s), 0, store) for s in _STREAMS}
        if self._note:
            out = kept["stdout"] or File("stdout", "stdout", 0)
            kept["stdout"] = File(out.role, out.name, out.size, out.digest, self._note)
        return tuple(filter(None, kept.values()))

    def _path(self, stream: Stream) -> str:
        return os.path.join(self._directory, stream)
