"""Waiting for jobs, and reading their output as it comes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from jobledger.domain.errors import NotFound, Refused, Unreachable
from jobledger.domain.event import PRESENT
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.state import FINAL, Job
from jobledger.engine.messages import CHUNK, Explanation, Stream
from jobledger.engine.port import Port, Watch

#: Told why a job is getting nowhere, once for each kind of reason.
OnStuck = Callable[[Explanation], None]

_STUCK = {"no-worker", "no-site", "too-big", "held", "dependency", "start-time", "silent-worker"}
_STUCK |= {"never", "limit", "draining", "banned", "quarantine", "backoff"}
_LOOK_EVERY = 0.02
_TIDY_EVERY = 1.5
#: How long a wait outlasts a ledger that cannot be reached.
_OUTAGE = 60.0


class Waiter:
    def __init__(self, port: Port, on_stuck: OnStuck | None = None) -> None:
        self._port, self._on_stuck = port, on_stuck
        self._watch: Watch | None = None
        self._looked_at = self._tidied_at = time.monotonic()
        self._told: set[str] = set()

    def close(self) -> None:
        if self._watch is not None:
            self._watch.close()

    def wait(self, ids: Sequence[str], timeout: float | None = None) -> list[Job]:
        deadline = None if timeout is None else time.monotonic() + timeout
        final: dict[str, Job] = {}
        for start in range(0, len(ids), CHUNK):
            found = {job.id for job in self._port.jobs(ids[start : start + CHUNK])}
            for id in set(ids[start : start + CHUNK]) - found:
                raise NotFound(f"there is no job {id}")
        # Jobs tend to end in order, so only the first few are looked at each time.
        for start in range(0, len(ids), 500):
            pending = list(ids[start : start + 500])
            while True:
                final |= {job.id: job for job in self._port.jobs(pending) if job.state in FINAL}
                if not (pending := [id for id in pending if id not in final]):
                    break
                if deadline is not None and time.monotonic() >= deadline:
                    raise TimeoutError(f"job {pending[0]} has not ended after {timeout:g} s")
                self._pause(pending[0], deadline)
        return [final[id] for id in ids]

    def follow(
        self, id: str, since: int | None = None, until: int | None = None
    ) -> Iterator[tuple[Stream, bytes]]:
        """The output of attempts `since` to `until`: by default, from the latest to the end."""
        number = since
        offsets: dict[Stream, int] = {}
        while True:
            detail = self._port.detail(id, PRESENT)
            number = number or latest(detail.attempts) or 1
            for current in detail.attempts[number - 1 :]:
                if current.number != number:
                    number, offsets = current.number, {}
                goes_on = detail.job.state not in FINAL or current is not detail.attempts[-1]
                if current.removed and goes_on and current.number != until:
                    continue
                for stream in ("stdout", "stderr"):
                    for data in read(self._port, id, current, stream, offsets.get(stream, 0)):
                        offsets[stream] = offsets.get(stream, 0) + len(data)
                        yield stream, data
                if current.number == until and current.ended_at is not None:
                    return
            if detail.job.state in FINAL:
                return
            self._pause(id, time.monotonic() + 0.2)

    def _pause(self, id: str, deadline: float | None) -> None:
        if self._watch is None:
            self._watch = self._port.watch(work_only=False)
            return
        time.sleep(max(self._looked_at + _LOOK_EVERY - time.monotonic(), 0))
        self._watch.wait(0.5 if deadline is None else min(max(deadline - time.monotonic(), 0), 0.5))
        self._looked_at = time.monotonic()
        self._await_ledger()
        if self._looked_at - self._tidied_at > _TIDY_EVERY:
            self._tidied_at = self._looked_at
            with suppress(Refused):  # A reader may wait too.
                self._port.tidy()
            self._explain(id)

    def _await_ledger(self) -> None:
        deadline = time.monotonic() + _OUTAGE
        while True:
            try:
                self._port.workers()
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
            else:
                return

    def _explain(self, id: str) -> None:
        if self._on_stuck is not None:
            why = self._port.why(id, PRESENT)
            if news := {reason.code for reason in why.reasons} & _STUCK - self._told:
                self._told |= news
                self._on_stuck(why)


def waiter(port: Port, on_stuck: OnStuck | None = None) -> closing[Waiter]:
    return closing(Waiter(port, on_stuck))


def latest(attempts: Sequence[Attempt]) -> int | None:
    """The last attempt that was not given back unbegun."""
    return next((each.number for each in reversed(attempts) if each.state != "returned"), None)


def read(port: Port, id: str, attempt: Attempt, stream: Stream, start: int = 0) -> Iterator[bytes]:
    attempt.require_output(id)
    for file in attempt.outcome.files:
        if file.role == stream and file.digest:
            return port.read_file(file.digest, start, id)
    return port.live_output(id, attempt.number, stream, start)
