"""What an attempt prints and measures, passed on while it runs."""

import logging
import threading
from collections.abc import Iterator
from sys import maxsize

from msgspec.structs import replace

from jobledger.adapters.executors.batch import parcel
from jobledger.adapters.executors.batch.attempt import Attempt
from jobledger.adapters.executors.batch.mirror import Mirror
from jobledger.adapters.executors.contract import Observations
from jobledger.adapters.executors.local import collection
from jobledger.adapters.trials.reader import Reader
from jobledger.domain.errors import Refused
from jobledger.domain.event import PRESENT
from jobledger.domain.trial.metrics import Measurements
from jobledger.engine.messages import Piece, Stream
from jobledger.engine.port import Port

#: The seconds for which one trial's metrics may hold up the driver.
_TURN = 0.05
STREAMS: dict[Stream, str] = {"stdout": parcel.STDOUT, "stderr": parcel.STDERR}

logger = logging.getLogger("jobledger.worker")


class Output:
    def __init__(self, attempt: Attempt, mirror: Mirror, directory: str) -> None:
        self._attempt, self._mirror, self.directory = attempt, mirror, directory
        is_trial = attempt.order.trial is not None
        self._names = [*STREAMS.values(), *([parcel.METRICS] if is_trial else [])]
        self._reader = None
        if is_trial:
            self._reader = Reader(attempt.id, self.path(parcel.STDOUT), self.path(parcel.METRICS))
        #: How many bytes of each stream have been sent while it ran.
        self.streamed: dict[Stream, int] = {}
        #: How many of a trial's steps, that have yet to be read, an earlier worker has reported.
        self._known_steps = 0
        #: False for an adopted attempt, until `catch_up`.
        self.is_in_step = bool(attempt.not_before)
        self._lock = threading.Lock()

    def catch_up(self, port: Port) -> None:
        """Go on from where the last worker stopped, so that no byte and no step comes twice."""
        order = self._attempt.order
        with self._lock:
            if self.is_in_step:
                return
            try:
                for stream in STREAMS:
                    pieces = port.live_output(*self._attempt.id, stream, 0)
                    self.streamed[stream] = sum(map(len, pieces))
                if of := order.trial:
                    trial = port.experiments.trial(of.experiment, of.number, PRESENT).trial
                    self._known_steps = trial.steps if trial.attempt == order.attempt else 0
            except Refused as refusal:
                logger.warning("job %s shows no more output until it ends: %s", order.job, refusal)
                self.streamed, self._known_steps = dict.fromkeys(STREAMS, maxsize), maxsize
            self.is_in_step = True

    def path(self, name: str) -> str:
        return self._mirror.path(self._attempt.token, f"{self.directory}/{name}")

    def files(self, *more: str) -> list[tuple[str, str]]:
        return [(self._attempt.token, f"{self.directory}/{name}") for name in (*self._names, *more)]

    def follow(self, news: Observations) -> None:
        if not self.is_in_step:
            return
        for stream, name in STREAMS.items():
            sent = self.streamed.get(stream, 0)
            if data := collection.unsent(self.path(name), 0, sent):
                self.streamed[stream] = sent + len(data)
                news.output.append(Piece(*self._attempt.id, stream, sent, data))
        if self._reader:
            self._reader.read(_TURN)
            news.measurements += self.measurements()

    def finish(self) -> None:
        if self._reader:
            self._reader.finish(self.path(parcel.STDERR))

    def measurements(self) -> Iterator[Measurements]:
        for each in self._reader.take() if self._reader else ():
            known = min(self._known_steps, len(each.steps))
            self._known_steps -= known
            if each.steps[known:] or each.final is not None:
                yield replace(each, steps=each.steps[known:])
