"""The thread that delivers one webhook, an event at a time."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from jobledger.adapters.sinks import message
from jobledger.adapters.sinks.receiver import Receiver, Undelivered
from jobledger.domain.errors import JobledgerError
from jobledger.engine.feeds.outbox import Due, Outbox

#: A notice can be lost, and behind PgBouncer none comes at all.
POLL = 1.0

logger = logging.getLogger("jobledger.webhooks")

Borrow = Callable[[], AbstractContextManager[Outbox]]


def uptime() -> float:
    """Unlike the monotonic clock, it counts the time that the machine was suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Courier(threading.Thread):
    def __init__(self, webhook: str, holder: str, borrow: Borrow) -> None:
        super().__init__(name="jobledger-courier", daemon=True)
        self._webhook, self._holder, self._borrow = webhook, holder, borrow
        #: No delivery begins later than this `uptime`.
        self.leased_until = 0.0
        self.news, self._stopping = threading.Event(), threading.Event()
        self._receiver: Receiver | None = None
        self._passed_at = 0.0

    def stop(self) -> None:
        self._stopping.set()
        self.news.set()

    def run(self) -> None:
        complaint = None
        while not self._stopping.is_set():
            self.news.clear()
            try:
                self._round()
                complaint = None
            except Exception as error:
                if str(error) != complaint:
                    logger.warning(
                        "webhook %s cannot go on yet: %s", self._webhook, complaint := str(error),
                        exc_info=not isinstance(error, JobledgerError),
                        extra={"webhook": self._webhook},
                    )  # fmt: skip
                self._stopping.wait(POLL)
        if self._receiver:
            self._receiver.close()

    def _round(self) -> None:
        with self._borrow() as outbox:
            due = outbox.due(self._webhook, self._holder)
        if due is None or due.wait or not self._may_send():
            self._stopping.wait(min(due.wait, POLL) if due and due.wait else POLL)
        elif self._deliver(due):
            reached = due.events[-1].position if due.events else due.hook.position
            # Events of other types are not worth a write each.
            if due.position > reached and uptime() > self._passed_at + POLL / 2:
                self._passed_at = uptime()
                with self._borrow() as outbox:
                    outbox.passed(due)
            if due.done:
                self.news.wait(POLL)

    def _may_send(self) -> bool:
        return uptime() < self.leased_until and not self._stopping.is_set()

    def _deliver(self, due: Due) -> bool:
        """True if all were delivered."""
        hook, receiver = due.hook, self._receiver
        if receiver is None or (receiver.url, receiver.timeout) != (hook.url, hook.timeout):
            if receiver:
                receiver.close()
            receiver = self._receiver = Receiver(hook.url, hook.timeout)
        for event in due.events:
            fields = {"webhook": hook.name, "position": event.position}
            headers, body = message.signed(event, due.ledger, due.secrets, int(time.time()))
            try:
                if not receiver.post(headers, body, self._may_send):
                    return False
            except Undelivered as error:
                with self._borrow() as outbox:
                    wait = outbox.failed(due, event.position, str(error), error.asked)
                logger.warning(
                    "webhook %s did not take event %d: %s; trying again in %.0f s",
                    hook.name, event.position, error, wait, extra=fields,
                )  # fmt: skip
                return False
            with self._borrow() as outbox:
                if not outbox.delivered(due, event.position):
                    return False
            if hook.failures:
                logger.info("webhook %s takes events again", hook.name, extra=fields)
        return True
