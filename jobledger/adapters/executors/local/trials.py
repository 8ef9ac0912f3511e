"""The worker's side of an attempt that runs a trial: its metrics, and its directory."""

import os
from collections.abc import Iterator
from contextlib import suppress

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.scratch import Scratch
from jobledger.adapters.trials import nni
from jobledger.adapters.trials.reader import Reader
from jobledger.domain.trial.metrics import Measurements
from jobledger.engine.messages import Order

_READ_EVERY = 80_000_000
#: The seconds for which one trial's metrics may hold up the executor.
_TURN = 0.01
#: More than this is left to a thread when it ends.
_LITTLE = 64 << 10


class Trial:
    def __init__(self, order: Order, worker_directory: str) -> None:
        assert order.trial is not None
        self._order = order
        #: A function needs no directory, and its metrics' file is made only if it reports.
        self.directory: str | None = None
        path = f"{Scratch.choose(worker_directory, order.job, order.attempt, None).path}.trial"
        if order.spec.function is None:
            self.directory, path = path, f"{path}/{nni.METRICS}"
        self._metrics = path
        # Of a job's replicas only the chief counts, and only its stdout is the job's.
        self.task = wire.Trial(order.trial, self.directory, None if order.spec.roles else path)
        self._reader: Reader | None = None
        self._stderr = ""
        self._due_at = 0

    def begin(self, runner_prefix: str, began: wire.Began) -> None:
        spec = self._order.spec
        stdout, self._stderr = (
            wire.output_path(runner_prefix, began.generation, name) for name in ("stdout", "stderr")
        )
        # A function writes straight to a file that it names, as other trials may be doing.
        is_own = spec.function is None or spec.stdout is None
        id = self._order.job, self._order.attempt
        self._reader = Reader(id, stdout if is_own else None, self.task.metrics)
        self._due_at = began.at + _READ_EVERY

    def follow(self, now: int) -> Iterator[Measurements]:
        if self._reader is not None and now >= self._due_at:
            self._due_at = now + (_READ_EVERY if self._reader.read(_TURN) else 0)
        return self.measurements()

    def measurements(self) -> Iterator[Measurements]:
        return self._reader.take() if self._reader else iter(())

    def is_quick(self) -> bool:
        return not (self._reader and self._reader.unread() > _LITTLE) and not self.has_files()

    def has_files(self) -> bool:
        return self.directory is not None and nni.left_files(self.directory)

    def finish(self) -> None:
        if self._reader is not None:
            self._reader.finish(self._stderr)

    def remove(self) -> None:
        if self.directory is not None:
            return Scratch(self.directory).remove()
        with suppress(FileNotFoundError):
            os.unlink(self._metrics)
