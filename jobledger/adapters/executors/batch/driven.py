"""An executor whose driver talks to another scheduler on a thread of its own."""

import threading
import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import Protocol

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.mailbox import Mailbox
from jobledger.adapters.executors.contract import AttemptId, Observations, Workplace
from jobledger.adapters.histories.report import Ending
from jobledger.domain.capacity import Resources
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import Return
from jobledger.domain.job.state import Needs
from jobledger.domain.matching import Room
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order

#: A stopping worker waits no longer than this for a driver that waits for the scheduler.
_PATIENCE = 2.0


class Driving(Protocol):
    """Its methods are called on its own thread, but for `close`, which comes after that ends."""

    mailbox: Mailbox

    @property
    def is_blocked(self) -> bool:
        """Whether the scheduler takes no jobs for now. The worker's thread reads it."""

    def turn(self) -> float | None:
        """Do what is due, and give the seconds to rest. None ends the thread."""

    def add(self, attempts: Collection[Attempt]) -> None: ...

    def stop(self, ids: Collection[AttemptId] | None, why: Ending) -> None:
        """These attempts, or all. One for which no job was made is only dropped."""

    def withdraw(self, reason: str) -> None:
        """Return those for which no job was made."""

    def leave(self) -> None:
        """End the thread, once the attempts that were told to stop have been dealt with."""

    def close(self) -> None: ...


class DrivenExecutor:
    """It keeps count of the room. All else is the driver's, so that no heartbeat waits for it."""

    def __init__(self, workplace: Workplace, driver: Driving) -> None:
        self._ledger, self._free = workplace.ledger, workplace.capacity
        #: Orders for which there is no room yet.
        self._queued: dict[AttemptId, tuple[Order, Site]] = {}
        self._returned: dict[AttemptId, str] = {}
        self._held: dict[AttemptId, Needs] = {}
        self._is_handed_over = False
        self._driver, self._mailbox = driver, driver.mailbox
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._drive, name="jobledger-driver", daemon=True)
        self._thread.start()

    def room(self) -> Room:
        """None while the scheduler takes no jobs, so that they are free to go to another site."""
        free = self._free
        if self._driver.is_blocked:
            return Room(Resources(0, 0, 0))
        return Room(Resources(max(free.cpus, 0), max(free.memory, 0), max(free.gpus, 0)))

    def start(self, orders: Sequence[Order], site: Site) -> None:
        self._queued |= {(order.job, order.attempt): (order, site) for order in orders}
        self._admit()

    def adopt(self, orders: Sequence[Order], site: Site) -> None:
        """Whether or not there is room, since they may be running."""
        attempts = [
            self._hold(order, site, Phase.UNKNOWN)
            for order in orders
            if (order.job, order.attempt) not in self._held
        ]
        self._mailbox.ask(partial(self._driver.add, attempts))

    def poll(self) -> Observations:
        if self._error is not None:
            raise self._error
        seen, done = self._mailbox.take()
        for id in done:
            self._free = self._free.less(self._held.pop(id), -1)
        seen.reports += [Return(*id, reason) for id, reason in self._returned.items()]
        self._returned = {}
        self._admit()
        return seen

    def descriptors(self) -> list[int]:
        return [self._mailbox.descriptor]

    def backlog(self) -> float:
        return 0

    def held(self) -> set[AttemptId]:
        return {*self._queued, *self._returned, *self._held}

    def cancel(self, attempts: Collection[AttemptId]) -> None:
        for id in attempts:
            self._queued.pop(id, None)
        if ids := self._held.keys() & attempts:
            why = Ending("failed", "was cancelled", Cause.PREEMPTED)
            self._mailbox.ask(partial(self._driver.stop, ids, why))

    def withdraw(self, reason: str) -> None:
        """One that waits in the scheduler's queue keeps its place there."""
        self._returned |= dict.fromkeys(self._queued, reason)
        self._queued = {}
        self._mailbox.ask(partial(self._driver.withdraw, reason)).wait(_PATIENCE)

    def preempt(self, reason: str) -> None:
        self.withdraw(reason)
        why = Ending("failed", reason, Cause.PREEMPTED)
        self._mailbox.ask(partial(self._driver.stop, None, why))

    def hand_over(self) -> None:
        self._is_handed_over = True

    def close(self) -> None:
        if not self._is_handed_over and self._error is None:
            self.preempt("its worker was stopped")
        self._mailbox.ask(self._driver.leave)
        self._thread.join()
        self._driver.close()

    def _drive(self) -> None:
        try:
            while True:
                self._mailbox.make_calls()
                if (rest := self._driver.turn()) is None:
                    return
                self._mailbox.wake.wait(rest)
        except BaseException as error:
            self._error = error
            self._mailbox.ring()

    def _admit(self) -> None:
        attempts = []
        for id, (order, site) in list(self._queued.items()):
            if not self._free.room_for(order.needs):
                break
            del self._queued[id]
            attempts.append(self._hold(order, site, Phase.NEW))
        if attempts:
            self._mailbox.ask(partial(self._driver.add, attempts))

    def _hold(self, order: Order, site: Site, phase: Phase) -> Attempt:
        id = order.job, order.attempt
        self._held[id], self._free = order.needs, self._free.less(order.needs)
        return Attempt(
            order, site, tokens.token(self._ledger, id), phase,
            not_before=time.monotonic_ns() // 1000 if phase is Phase.NEW else 0,
            native_id=order.native_id, started_at=order.started_at,
            queueing=(order.native_id, None) if order.native_id else None,
        )  # fmt: skip
