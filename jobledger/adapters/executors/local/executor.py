"""Runs jobs on this machine, packed by CPUs, memory and GPUs."""

import os
import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import cycle, groupby

from jobledger.adapters.executors.contract import AttemptId, Observations, Workplace
from jobledger.adapters.executors.local import collection, endings, machine, pace, staging, wire
from jobledger.adapters.executors.local.attempt import Attempt
from jobledger.adapters.executors.local.lane import Lane
from jobledger.adapters.executors.local.pool import Pool
from jobledger.adapters.executors.local.preparation import Preparation
from jobledger.adapters.executors.local.transfers import Transfers
from jobledger.adapters.storage import moves
from jobledger.domain.job.events import NO_OUTCOME, Cause
from jobledger.domain.job.reports import End, Return, Start
from jobledger.domain.matching import Room
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order

_TICK = 0.02
_LIVE_OUTPUT_EVERY = 200_000_000


class LocalExecutor:
    """A thread of its own keeps jobs to their limits while the worker waits for the ledger."""

    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace
        capacity = self._free = workplace.capacity
        self._free_gpus = (machine.gpus() or [str(n) for n in range(capacity.gpus)])[
            : capacity.gpus
        ]
        self._pool = Pool(workplace.directory, workplace.token, capacity.cpus + 2)
        self._preparation = Preparation(workplace)
        self._news = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._transfers = Transfers(workplace.open_port, self._announce)
        self._lanes: list[Lane] = []
        self._paces: dict[int, pace.Pace] = {}
        #: The shapes that have proved short. There may be thousands of others, of one job each.
        self._short: set[int] = set()
        self._forgot_at = 0
        self._held: set[AttemptId] = set()
        self._seen = Observations()
        self._streamed_at = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._error: BaseException | None = None
        self._watchdog = threading.Thread(
            target=self._watch, name="jobledger-watchdog", daemon=True
        )
        self._watchdog.start()

    def room(self) -> Room:
        with self._lock:
            now = time.monotonic_ns()
            if now - self._forgot_at > pace.MEMORY // 10:
                self._forgot_at, paces = now, self._paces.items()
                self._paces = {s: p for s, p in paces if now - p.last_end < pace.MEMORY}
            known = (shape for shape in self._short if shape in self._paces)
            depths = {shape: depth for shape in known if (depth := self._paces[shape].depth())}
            self._short = set(depths)
            ahead: Counter[int] = Counter()
            for lane in self._lanes:
                ahead[lane.shape] += depths.get(lane.shape, 0) - len(lane)
            return Room(self._free, dict(+ahead), depths)

    def start(self, orders: Sequence[Order], site: Site) -> None:
        with self._lock:
            now = time.monotonic_ns()
            for shape, group in groupby(orders, lambda order: order.shape):
                self._place(shape, [Attempt(order, now, site) for order in group])
            for lane in self._lanes:
                self._feed(lane)

    def poll(self) -> Observations:
        with self._lock:
            if self._error is not None:
                raise self._error
            with suppress(BlockingIOError):
                os.eventfd_read(self._news)
            now = self._pump()
            if now - self._streamed_at > _LIVE_OUTPUT_EVERY:
                self._streamed_at = now
                for attempt in self._running():
                    self._seen.output += collection.live(attempt)
            seen, self._seen = self._seen, Observations()
            self._held.difference_update(
                [(r.job, r.attempt) for r in seen.reports if type(r) is not Start]
            )
            return seen

    def descriptors(self) -> list[int]:
        with self._lock:
            return [self._news, *(lane.runner.answers for lane in self._lanes if lane.runner)]

    def backlog(self) -> float:
        with self._lock:
            if self._free.cpus or not self._lanes:
                return 0
            paces = self._paces
            queued = (
                (len(lane) - 1) * paces[lane.shape].mean / 1e9
                for lane in self._lanes
                if lane.shape in paces
            )
            return min(queued, default=0)

    def held(self) -> set[AttemptId]:
        with self._lock:
            return set(self._held)

    def cancel(self, attempts: Collection[AttemptId]) -> None:
        with self._lock:
            for lane in self._lanes:
                lane.take_back()
                for attempt in [each for each in lane.waiting if each.id in attempts]:
                    lane.waiting.remove(attempt)
                    self._held.discard(attempt.id)
                    self._abandon(attempt)
                for attempt in lane.given:
                    if attempt.id in attempts:
                        attempt.verdict = Cause.SIGNAL, "stopped, as the ledger no longer wants it"
            self._pump()

    def withdraw(self, reason: str) -> None:
        with self._lock:
            for lane in self._lanes:
                self._return_waiting(lane, reason)

    def preempt(self, reason: str) -> None:
        self.withdraw(reason)
        with self._lock:
            for lane in self._lanes:
                for attempt in lane.given:
                    attempt.verdict = attempt.verdict or (Cause.PREEMPTED, reason)
            self._pump()

    def close(self) -> None:
        self._closing.set()
        self._watchdog.join()
        for lane in self._lanes:
            lane.release()
        self._pool.close()
        self._transfers.close()
        os.close(self._news)

    def _place(self, shape: int, attempts: list[Attempt]) -> None:
        """Open as many lanes as fit, and queue the rest behind them."""
        needs = attempts[0].order.needs
        self._held.update([attempt.id for attempt in attempts])
        for _ in range(min(self._free.room_for(needs), len(attempts))):
            gpus, self._free_gpus = self._free_gpus[: needs.gpus], self._free_gpus[needs.gpus :]
            self._lanes.append(Lane(shape, needs, tuple(gpus), self._pool))
            self._free = self._free.less(needs)
        lanes = sorted((lane for lane in self._lanes if lane.shape == shape), key=len)
        if not lanes:
            self._paces.pop(shape, None)
            self._seen.reports += [Return(*each.id, "the worker has no room") for each in attempts]
        for attempt, lane in zip(attempts, cycle(lanes)):
            lane.waiting.append(attempt)
            if not staging.is_needed(attempt.order.spec):
                self._prepare(attempt, lane)

    def _prepare(self, attempt: Attempt, lane: Lane, staged: Future[None] | None = None) -> None:
        attempt.is_staging = False
        if staged is not None and attempt not in lane.waiting:
            return self._abandon(attempt)
        try:
            if staged is not None:
                staged.result()
            if attempt.order.spec.output_data:
                moves.check_can_store(attempt.site)
            self._preparation.prepare(attempt, lane.gpus)
        except endings.FILE_ERRORS as error:
            lane.waiting.remove(attempt)
            self._fail(attempt, Cause.STAGING, str(error))

    def _feed(self, lane: Lane) -> None:
        first = lane.waiting[0] if lane.waiting else None
        if first is not None and first.task is None and not first.is_staging:
            first.is_staging = True
            first.scratch = staging.choose_scratch(first, self._workplace.directory)
            self._transfers.start(
                partial(staging.stage, attempt=first, is_open=self._transfers.is_open),
                partial(self._prepare, first, lane),
                uses_storage=bool(staging.input_lfns(first.order.spec)),
            )
        try:
            lane.feed()
        except (OSError, ValueError) as error:
            self._fail(lane.waiting.popleft(), Cause.NODE, f"cannot start a process: {error}")

    def _pump(self) -> int:
        self._transfers.deliver()
        now = time.monotonic_ns()
        for lane in list(self._lanes):
            for attempt, ended in lane.endings():
                if attempt.began is not None:
                    self._pace(lane).note(attempt.began.at, ended.at)
                self._conclude(attempt, ended)
            if lane.shape in self._paces and self._paces[lane.shape].depth():
                self._short.add(lane.shape)
            if len(lane) > 1:
                self._stop_hoarding(lane, now)
            lane.watch(now)
            self._feed(lane)
            if not len(lane):
                lane.release()
                self._lanes.remove(lane)
                self._free = self._free.less(lane.needs, -1)
                self._free_gpus += lane.gpus
        for attempt in self._running():
            if not attempt.is_start_reported and attempt.began is not None:
                attempt.is_start_reported = True
                at = self._workplace.ledger_time(attempt.began.at)
                self._seen.reports.append(Start(*attempt.id, at))
            if attempt.trial:
                self._seen.measurements += attempt.trial.follow(now)
        return now

    def _pace(self, lane: Lane) -> pace.Pace:
        if lane.shape not in self._paces:
            self._paces[lane.shape] = pace.Pace(lane.needs)
        return self._paces[lane.shape]

    def _stop_hoarding(self, lane: Lane, now: int) -> None:
        first, running = (lane.given or lane.waiting)[0], lane.running
        is_long = running and running.began and now - running.began.at > pace.LONG
        if is_long or now - first.claimed_at > pace.STALE:
            self._pace(lane).reset()
            self._return_waiting(lane, "the jobs ahead of it turned out long", keep_one=True)

    def _return_waiting(self, lane: Lane, reason: str, keep_one: bool = False) -> None:
        lane.take_back()
        while lane.waiting and len(lane) > keep_one:
            attempt = lane.waiting.pop()
            self._seen.reports.append(Return(*attempt.id, reason))
            self._abandon(attempt)

    def _abandon(self, attempt: Attempt) -> None:
        attempt.is_abandoned = True
        if not attempt.is_staging:
            collection.clean_up(attempt, has_output=False)

    def _fail(self, attempt: Attempt, cause: Cause, message: str) -> None:
        self._conclude(attempt, wire.Ended(time.monotonic_ns(), NO_OUTCOME, cause, message))

    def _conclude(self, attempt: Attempt, ended: wire.Ended) -> None:
        endings.conclude(
            attempt, ended, self._workplace.ledger_time, self._transfers, self._deliver
        )

    def _deliver(self, attempt: Attempt, report: End, contents: list[bytes]) -> None:
        if attempt.trial:
            self._seen.measurements += attempt.trial.measurements()
        self._seen.reports.append(report)
        self._seen.contents += contents
        if attempt.streamed:
            self._seen.streamed.append(attempt.id)

    def _running(self) -> list[Attempt]:
        return [attempt for lane in self._lanes if (attempt := lane.running)]

    def _announce(self) -> None:
        os.eventfd_write(self._news, 1)

    def _watch(self) -> None:
        try:
            while not self._closing.wait(_TICK if self._lanes else 5 * _TICK):
                with self._lock:
                    if self._lanes:
                        now = self._pump()
                        if self._seen or now - self._streamed_at > _LIVE_OUTPUT_EVERY:
                            self._announce()
        except BaseException as error:
            self._error = error
            self._announce()
