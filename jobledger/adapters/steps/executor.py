"""A decorator that lets any executor run the orders that have `Work`."""

import os
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from jobledger.adapters.executors.contract import (
    Adopting,
    AttemptId,
    Executor,
    Observations,
    Workplace,
)
from jobledger.adapters.executors.local.transfers import Transfers
from jobledger.adapters.executors.local.unpacking import UnfitError
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput, Forbidden
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End, Report, Return
from jobledger.domain.matching import Room
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

if TYPE_CHECKING:
    from jobledger.adapters.steps.step import Step


def stepping(inner: Executor, workplace: Workplace, is_remote: bool) -> Executor:
    if workplace.site.executor == "sagemaker":
        return inner
    return (_Adopter if isinstance(inner, Adopting) else _Stepper)(inner, workplace, is_remote)


def _failed(end: End, error: BaseException) -> End:
    """What is wrong with the step itself would be wrong again, so it is not retried."""
    cause = Cause.SANITY if isinstance(error, BadInput | Forbidden | UnfitError) else Cause.STAGING
    return replace(end, cause=cause, message=str(error).encode(errors="replace").decode())


class _Stepper:
    def __init__(self, inner: Executor, workplace: Workplace, is_remote: bool) -> None:
        self._inner, self._workplace, self._is_remote = inner, workplace, is_remote
        self._news = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._threads = Transfers(workplace.open_port, lambda: os.eventfd_write(self._news, 1))
        self._preparing: dict[AttemptId, Step] = {}
        self._running: dict[AttemptId, Step] = {}
        self._finishing: dict[AttemptId, Step] = {}
        #: Those being prepared whose jobs another worker may have started.
        self._adopted: set[AttemptId] = set()
        self._reports: list[Report] = []
        self._untidied: set[Step] = set()
        self._is_used = False

    def backlog(self) -> float:
        return self._inner.backlog()

    def room(self) -> Room:
        room = self._inner.room()
        if not self._preparing:
            return room
        free = room.free
        for step in self._preparing.values():
            free = free.less(step.order.needs)
        free = Resources(max(free.cpus, 0), max(free.memory, 0), max(free.gpus, 0))
        return replace(room, free=free, ahead={}, depths={})

    def start(self, orders: Sequence[Order], site: Site) -> None:
        if plain := [order for order in orders if order.spec.work is None]:
            self._inner.start(plain, site)
        for order in orders if len(plain) < len(orders) else ():
            if order.spec.work:
                self._begin(self._step(order, site), site)

    def poll(self) -> Observations:
        if not self._is_used:
            return self._inner.poll()
        with suppress(BlockingIOError):
            os.eventfd_read(self._news)
        self._threads.deliver()
        seen = self._inner.poll()
        if self._running:
            seen.reports = [report for report in seen.reports if not self._keeps(report)]
            for id in self._running.keys() - self._inner.held():
                self._discard(self._running.pop(id))
        seen.reports += self._reports
        self._reports = []
        return seen

    def descriptors(self) -> list[int]:
        return [self._news, *self._inner.descriptors()]

    def held(self) -> set[AttemptId]:
        held = self._inner.held()
        if not self._is_used:
            return held
        return {*held, *self._preparing, *self._finishing} | {
            (report.job, report.attempt) for report in self._reports
        }

    def cancel(self, attempts: Collection[AttemptId]) -> None:
        for id in attempts:
            if step := self._running.get(id) or self._finishing.get(id) or self._preparing.get(id):
                step.is_wanted = False
            if id not in self._adopted:
                self._preparing.pop(id, None)
        self._inner.cancel(attempts)

    def withdraw(self, reason: str) -> None:
        for id in self._preparing.keys() - self._adopted:
            self._preparing.pop(id).is_wanted = False
            self._reports.append(Return(*id, reason))
        self._inner.withdraw(reason)

    def preempt(self, reason: str) -> None:
        self.withdraw(reason)
        self._inner.preempt(reason)

    def close(self) -> None:
        for step in (self._preparing | self._finishing).values():
            step.is_wanted = False
        self._threads.close()  # First, since they may use the executor's way to its cluster.
        self._inner.close()
        for step in self._untidied:
            step.remove()
        os.close(self._news)

    def _step(self, order: Order, site: Site) -> "Step":
        from jobledger.adapters.steps.job_step import JobStep
        from jobledger.adapters.steps.task_step import TaskStep

        self._is_used = True
        kind = JobStep if order.spec.work and order.spec.work.type == "Job" else TaskStep
        step = kind(order, site, self._workplace, self._inner if self._is_remote else None)
        self._untidied.add(step)
        return step

    def _begin(self, step: "Step", site: Site) -> None:
        self._preparing[step.order.job, step.order.attempt] = step
        then = partial(self._prepared, step, site)
        self._threads.start(partial(self._prepare, step), then, uses_storage=True)

    def _end(self, order: Order) -> End:
        return End(order.job, order.attempt, self._workplace.ledger_time(time.monotonic_ns()))

    def _discard(self, step: "Step") -> None:
        self._threads.start(lambda _: step.remove(), lambda _: self._untidied.discard(step))

    def _prepare(self, step: "Step", port: Port) -> Order | End:
        from jobledger.adapters.steps.step import answer

        if isinstance(made := step.prepare(), Order):
            return made
        end = self._end(step.order)
        return answer(port, replace(end, started_at=end.at), made)

    def _prepared(self, step: "Step", site: Site, future: Future[Order | End]) -> None:
        if self._preparing.get(id := (step.order.job, step.order.attempt)) is step:
            del self._preparing[id]
            error = future.exception()
            made = _failed(self._end(step.order), error) if error else future.result()
            if isinstance(made, Order):
                self._running[id], step.was_sent = step, True
                return self._inner.start([made], site)
            self._reports.append(made)
        self._discard(step)

    def _keeps(self, report: Report) -> bool:
        id = report.job, report.attempt
        if not (isinstance(report, End) and id in self._running):
            return False
        self._running[id].has_exited = report.outcome.exit_code is not None
        if report.cause is not None:
            return False
        step = self._finishing[id] = self._running.pop(id)

        def then(future: Future[End]) -> None:
            error = future.exception()
            self._reports.append(_failed(report, error) if error else future.result())
            self._discard(self._finishing.pop(id))

        self._threads.start(partial(step.finish, end=report), then, uses_storage=True)
        return True


class _Adopter(_Stepper):
    def adopt(self, orders: Sequence[Order], site: Site) -> None:
        cast(Adopting, self._inner).adopt([o for o in orders if o.spec.work is None], site)
        held = self.held()
        for order in orders:
            if order.spec.work and (id := (order.job, order.attempt)) not in held:
                step = self._preparing[id] = self._step(order, site)
                step.was_sent = True
                self._adopted.add(id)
                then = partial(self._resumed, step, site)
                self._threads.start(partial(self._resume, step), then, uses_storage=True)

    def hand_over(self) -> None:
        cast(Adopting, self._inner).hand_over()

    def _resume(self, step: "Step", _: Port) -> Order | None:
        return step.resume()

    def _resumed(self, step: "Step", site: Site, future: Future[Order | None]) -> None:
        order = step.order
        del self._preparing[id := (order.job, order.attempt)]
        self._adopted.remove(id)
        error = future.exception()
        if not error and (plain := future.result()):
            self._running[id] = step
            cast(Adopting, self._inner).adopt([plain], site)
            self._inner.cancel([] if step.is_wanted else [id])
        elif step.is_wanted and not (error or order.native_id or order.started_at):
            step.was_sent = False  # Its worker died before all its files were there.
            self._begin(step, site)
        else:
            self._discard(step)
            end = replace(self._end(order), cause=Cause.LOST)
            said, began = "its worker left, and its files are gone", order.started_at or end.at
            self._reports.append(replace(end, started_at=began, message=said))
