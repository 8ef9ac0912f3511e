"""Holding the leases of webhooks, with a courier for each, so that none waits for another."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from queue import LifoQueue

from jobledger.adapters.sinks.courier import POLL, Courier, uptime
from jobledger.domain.errors import JobledgerError
from jobledger.engine.engine import Engine
from jobledger.engine.feeds.outbox import MARGIN, Outbox
from jobledger.engine.port import Watch

#: Couriers share these, and hold none while they wait for a receiver. Each opens when first used.
_CONNECTIONS = 4
#: Notices that come closer together than this many seconds are passed on as one.
_GATHER = 0.05
#: Seconds for deliveries under way to end, when the server stops.
_GRACE = 3.0

logger = logging.getLogger("jobledger.webhooks")


@contextmanager
def delivering(engine: Engine) -> Iterator[None]:
    dispatch = _Dispatch(engine)
    thread = threading.Thread(target=dispatch.run, name="jobledger-dispatch", daemon=True)
    thread.start()
    try:
        yield
    finally:
        dispatch.done.set()
        thread.join()


class _Dispatch:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._holder = engine, f"{os.uname().nodename}-{os.urandom(8).hex()}"
        self.done = threading.Event()
        self._couriers: dict[str, Courier] = {}
        self._leaving: dict[str, Courier] = {}
        self._watch: Watch | None = None
        self._engines: LifoQueue[Engine] = LifoQueue()
        for _ in range(_CONNECTIONS):
            self._engines.put(engine.another())

    @contextmanager
    def _borrow(self) -> Iterator[Outbox]:
        engine = self._engines.get()
        try:
            yield engine.feeds.outbox
        finally:
            self._engines.put(engine)

    def run(self) -> None:
        complaint = None
        with closing(self._engine):
            while not self.done.is_set():
                try:
                    self._renew()
                    complaint = None
                    self._pass_on_news(until=uptime() + POLL)
                except Exception as error:
                    if str(error) != complaint:
                        logger.warning(
                            "cannot deliver webhooks yet: %s", complaint := str(error),
                            exc_info=not isinstance(error, JobledgerError),
                        )  # fmt: skip
                    self.done.wait(POLL)
            self._close()

    def _renew(self) -> None:
        # The time is taken first, so that the lease never seems longer than it is.
        until, held = uptime() + MARGIN, self._engine.feeds.outbox.hold(self._holder)
        for name in self._couriers.keys() - held:
            self._leaving[name] = self._couriers.pop(name)
            self._leaving[name].stop()
        self._leaving = {name: each for name, each in self._leaving.items() if each.is_alive()}
        for name in held:
            if name in self._couriers:
                self._couriers[name].leased_until = until
            elif name not in self._leaving:
                logger.info("this server delivers the webhook %s", name, extra={"webhook": name})
                courier = Courier(name, self._holder, self._borrow)
                courier.leased_until = until
                courier.start()
                self._couriers[name] = courier

    def _pass_on_news(self, until: float) -> None:
        """A server with no webhook does not listen."""
        if not self._couriers:
            self._stop_listening()
            self.done.wait(POLL)
            return
        self._watch = self._watch or self._engine.watch(work_only=False)
        while (left := until - uptime()) > 0 and not self.done.is_set():
            if self._watch.wait(min(left, POLL / 4)):
                for courier in self._couriers.values():
                    courier.news.set()
                time.sleep(_GATHER)

    def _stop_listening(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch = None

    def _close(self) -> None:
        self._stop_listening()
        couriers, deadline = self._couriers | self._leaving, uptime() + _GRACE
        for courier in couriers.values():
            courier.stop()
        for courier in couriers.values():
            courier.join(max(deadline - uptime(), 0))
        # One that still waits for its receiver keeps its lease, until that lapses.
        if ended := [name for name, courier in couriers.items() if not courier.is_alive()]:
            with suppress(JobledgerError):
                self._engine.feeds.outbox.release(self._holder, ended)
        for engine in list(self._engines.queue):
            engine.close()
