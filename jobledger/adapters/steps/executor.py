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
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput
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
    cause = Cause.SANITY if isinstance(error, BadInput) else Cause.STAGING
    return replace(end, cause=cause, message=str(error).encode(errors="replace").decode())


class _Stepper:
    def __init__(self, inner: Executor, workplace: Workplace, is_remote: bool) -> None:
        self._inner, self._workplace, self._is_remote = inner, workplace, is_remote
        self._news = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._threads = Transfers(workplace.open_port, lambda: os.eventfd_write(self._news, 1))
        self._preparing: dict[AttemptId, Step] = {}
        self._running: dict[AttemptId, Step] = {}
        self._finishing: dict[AttemptId, Step] = {}
        self._reports: list[Report] = []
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
                step = self._preparing[order.job, order.attempt] = self._step(order, site)
                then = partial(self._prepared, step, site)
                self._threads.start(partial(self._prepare, step), then, uses_storage=True)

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
            self._preparing.pop(id, None)
            if step := self._running.get(id) or self._finishing.get(id):
                step.is_wanted = False
        self._inner.cancel(attempts)

    def withdraw(self, reason: str) -> None:
        self._reports += [Return(*id, reason) for id in self._preparing]
        self._preparing.clear()
        self._inner.withdraw(reason)

    def preempt(self, reason: str) -> None:
        self.withdraw(reason)
        self._inner.preempt(reason)

    def close(self) -> None:
        self._inner.close()
        self._threads.close()
        for step in (self._preparing | self._running | self._finishing).values():
            step.remove()
        os.close(self._news)

    def _step(self, order: Order, site: Site) -> "Step":
        from jobledger.adapters.steps.step import Step

        self._is_used = True
        return Step(order, site, self._workplace, self._is_remote)

    def _end(self, order: Order) -> End:
        return End(order.job, order.attempt, self._workplace.ledger_time(time.monotonic_ns()))

    def _discard(self, step: "Step") -> None:
        self._threads.start(lambda _: step.remove(), lambda _: None)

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
                self._running[id] = step
                return self._inner.start([made], site)
            self._reports.append(made)
        self._discard(step)

    def _keeps(self, report: Report) -> bool:
        id = report.job, report.attempt
        if not (isinstance(report, End) and report.cause is None and id in self._running):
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
        """A SageMaker step's files went with its worker, so it is run again."""
        kept = []
        for order in orders:
            if order.spec.work is None:
                kept.append(order)
            elif order.spec.work.type == "Job":
                step = self._running[order.job, order.attempt] = self._step(order, site)
                kept.append(replace(order, spec=step.plain_job()))
            else:
                self._is_used, end = True, self._end(order)
                said, began = "its worker left, with its files", order.started_at or end.at
                self._reports.append(replace(end, started_at=began, cause=Cause.LOST, message=said))
        cast(Adopting, self._inner).adopt(kept, site)

    def hand_over(self) -> None:
        work = {id: step.order.spec.work for id, step in self._running.items()}
        self._inner.cancel([id for id, its in work.items() if its and its.type != "Job"])
        cast(Adopting, self._inner).hand_over()
