"""A worker's time under one lease: report, claim, hand over, and wait."""

import logging
import time
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobledger.adapters.executors.contract import Adopting, AttemptId, Executor, Observations
from jobledger.adapters.worker import parts
from jobledger.adapters.worker.directory import Disk
from jobledger.adapters.worker.stopping import Stopping
from jobledger.domain.errors import Unreachable
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End, Queueing, Report, Return, Start
from jobledger.domain.quantities import SECOND
from jobledger.engine.messages import HEARTBEAT, Membership, Order, Sync, Synced
from jobledger.engine.port import Port, Watch

if TYPE_CHECKING:
    from jobledger.adapters.worker.keeper import Keeper

#: Reports wait no longer than this for others to go with.
_REPORT_WITHIN = 0.04
#: How long a stopping worker keeps trying to reach the ledger with its last reports.
_LAST_WORDS = 10.0
_REST = 60.0

logger = logging.getLogger("jobledger.worker")


class Clock:
    """The ledger's time, from the monotonic clock. This machine's date is never used."""

    def __init__(self, now: int) -> None:
        self.set(now)

    def set(self, now: int) -> None:
        self._offset = now - time.monotonic_ns() // 1000

    def at(self, monotonic_ns: int) -> int:
        return monotonic_ns // 1000 + self._offset


class Shift:
    def __init__(
        self,
        port: Port,
        member: Membership,
        executor: Executor,
        clock: Clock,
        stopping: Stopping,
        ended: Counter[str],
        keeper: "Keeper | None" = None,
        disk: Disk | None = None,
    ) -> None:
        self._keeper, self._disk = keeper, disk
        self._is_cramped = False
        self._port, self._worker, self._executor = port, member.worker, executor
        self._clock, self._stopping, self._ended = clock, stopping, ended
        self._adopting = executor if isinstance(executor, Adopting) else None
        #: Jobs that the ledger says it holds, and whose orders it has yet to ask for.
        self._unknown: list[str] = []
        self._batch = 0
        self._site = member.site
        self._unsent = Observations()
        #: Claims that wait for the starts of the never-twice jobs among them to be committed.
        self._unconfirmed: list[Order] = []
        #: Never-twice attempts that have started in the log but not in fact. The ledger would
        #: refuse their return.
        self._promised: set[AttemptId] = set()
        self._synced_at = self._due_at = 0.0
        self.has_expired = False
        #: How many it has sent.
        self.reports = 0

    def work(self, watch: Watch, until_idle: bool) -> None:
        executor, stopping, is_nudged = self._executor, self._stopping, True
        while True:
            if self._adopting and (self.has_expired or stopping.is_asked):
                return self._hand_over(self._adopting)
            if self.has_expired:
                executor.preempt("its worker's lease had lapsed")
            elif stopping.is_overdue:
                executor.preempt("its worker was stopped")
            elif stopping.is_asked and not self._promised:
                executor.withdraw("its worker is stopping")
            self._gather()
            is_leaving = stopping.is_asked or self.has_expired
            is_empty = (is_leaving or until_idle) and not (
                executor.held() or self._unconfirmed or self._unknown
            )
            if is_leaving and is_empty and not self._unsent:
                return

            now = time.monotonic()
            if not (self._unsent or is_nudged or now >= self._due_at):
                wait = min(self._due_at - now, 0.1 if is_leaving else HEARTBEAT)
                is_nudged = watch.wait(wait, [stopping.descriptor, *executor.descriptors()])
                stopping.acknowledge()
            elif (pause := self._pause(now)) > 0.001:
                time.sleep(pause)
            else:
                watch.wait(0)
                answer = self._sync(claims=not is_leaving, wants_pending=until_idle and is_empty)
                if (
                    until_idle
                    and is_empty
                    and not self._is_cramped
                    and not (answer.orders or answer.pending or self._unsent or self._unknown)
                    and not (self._keeper and self._keeper.has_work(self._port))
                ):
                    return
                is_nudged = False
                if answer.may_rest and watch.keeps_lease and not until_idle:
                    self._rest(answer)

    def _hand_over(self, executor: Adopting) -> None:
        """Its jobs go on without it. A last sync tells what it has seen, and brings any cancel."""
        if not self.has_expired:
            self._executor.withdraw("its worker is stopping")
            self._gather()
            self._sync(claims=False, wants_pending=False)
        executor.hand_over()

    def _rest(self, answer: Synced) -> None:
        """With no job, and a server that keeps its lease, it need not sync until there is news."""
        if not (self._executor.held() or self._unconfirmed):
            seconds = _REST if answer.due_at is None else (answer.due_at - answer.now) / SECOND
            self._due_at = time.monotonic() + min(seconds, _REST)

    def _pause(self, now: float) -> float:
        """A sync is worth putting off while the executor has plenty to do, or no room at all."""
        left = self._synced_at + _REPORT_WITHIN - now
        if left <= 0 or self._unconfirmed:
            return 0
        if (
            not self._unsent
            and not self._executor.room().free.cpus
            and not self._executor.backlog()
        ):
            return min(left, 0.002)
        return min(left, self._executor.backlog() / 2)

    def _gather(self) -> None:
        seen, unsent = self._executor.poll(), self._unsent
        unsent.reports += map(self._settle, seen.reports) if self._promised else seen.reports
        unsent.contents += seen.contents
        unsent.output += seen.output
        unsent.streamed += seen.streamed
        unsent.measurements += seen.measurements

    def _settle(self, report: Report) -> Report:
        if (id := (report.job, report.attempt)) not in self._promised or type(report) is Queueing:
            return report
        self._promised.remove(id)
        if type(report) is not Return:
            return report
        now = self._clock.at(time.monotonic_ns())
        return End(*id, now, cause=Cause.PREEMPTED, message=report.reason)

    def _sync(self, claims: bool, wants_pending: bool) -> Synced:
        sent, self._unsent = self._unsent, Observations()
        confirmed, self._unconfirmed = self._unconfirmed, []
        if self._disk and (self._is_cramped or any(_has_failed(each) for each in sent.reports)):
            self._is_cramped = self._disk.is_full()
        room = self._executor.room() if claims and not (confirmed or self._is_cramped) else None
        if room and self._keeper:
            room = replace(room, spares_pilots=True)
        request = Sync(
            self._worker, self._batch + 1, sent.reports, sent.contents, sent.output, sent.streamed,
            room, wants_pending=wants_pending, measurements=sent.measurements,
            unknown=self._unknown,
        )  # fmt: skip
        self._synced_at = time.monotonic()
        for part in parts.split(request) if self._port.is_remote else [request]:
            self._batch, answer = part.batch, self._persist(part)
        self._clock.set(answer.now)
        self.reports += len(sent.reports)
        self._ended.update([r.cause or "succeeded" for r in sent.reports if type(r) is End])

        self._due_at = time.monotonic() + (0 if confirmed else HEARTBEAT)
        if answer.due_at is not None:
            self._due_at = min(
                self._due_at, time.monotonic() + (answer.due_at - answer.now) / SECOND
            )
        self.has_expired, self._site = answer.expired, answer.site or self._site
        if self._keeper:
            self._keeper.site = self._site
        if self._adopting:
            self._follow(self._adopting, answer)
            return answer
        if answer.held is not None:
            confirmed = self._reconcile(set(answer.held), confirmed)
        orders = confirmed
        if careful := [(o.job, o.attempt) for o in answer.orders if o.needs.never_twice]:
            # The others wait too, or those claimed ahead would spread into the room meant for it.
            self._unconfirmed = answer.orders
            self._promised.update(careful)
            self._unsent.reports += [Start(*id, answer.now) for id in careful]
        else:
            orders += answer.orders
        if orders:
            self._executor.start(orders, self._site)
        return answer

    def _follow(self, executor: Adopting, answer: Synced) -> None:
        """What it holds and does not know may be running, so it is taken up and not returned."""
        if answer.expired:
            return
        if answer.adopted:
            executor.adopt(answer.adopted, self._site)
        if answer.held is not None:
            mine, held = self._executor.held(), set(answer.held)
            self._executor.cancel(mine - held)
            self._unknown = [id for id, _ in held - mine]
            self._due_at = 0 if self._unknown else self._due_at
        if answer.orders:
            self._executor.start(answer.orders, self._site)

    def _reconcile(self, held: set[tuple[str, int]], confirmed: list[Order]) -> list[Order]:
        """Stop what the ledger has taken away, and give back claims whose answer was lost."""
        mine = self._executor.held()
        self._executor.cancel(mine - held)
        self._promised &= held
        unknown = held - mine - {(order.job, order.attempt) for order in confirmed}
        self._unsent.reports += [
            Return(*id, "the claim never reached the worker") for id in unknown
        ]
        return [order for order in confirmed if (order.job, order.attempt) in held]

    def _persist(self, request: Sync) -> Synced:
        delay, deadline, has_failed = 0.05, None, False
        while True:
            try:
                answer = self._port.sync(request)
            except Unreachable as error:
                if not has_failed:
                    logger.warning("%s; trying again", error)
                request.wants_held = has_failed = True
                if not (request.reports or self._executor.held()):
                    self._gather()  # There is nothing to see, but a pilot notices that it is idle.
                if self._stopping.is_asked and (
                    self._stopping.is_overdue or not self._executor.held()
                ):
                    deadline = deadline or time.monotonic() + _LAST_WORDS
                    if time.monotonic() > deadline:
                        raise
                time.sleep(delay)
                delay = min(delay * 2, HEARTBEAT)
            else:
                if has_failed:
                    logger.warning("reached the ledger again")
                return answer


def _has_failed(report: Report) -> bool:
    return type(report) is End and report.cause is not None
