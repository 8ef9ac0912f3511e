"""Reading a named subscription, and saving how far its reader has come."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from typing import TypeVar

from jobledger.adapters.client.views import EventInfo
from jobledger.domain.errors import JobledgerError, Unreachable
from jobledger.engine.feeds.port import Turn
from jobledger.engine.messages import AuditQuery
from jobledger.engine.port import Port

T = TypeVar("T")

#: The position is saved after this many events, or this many seconds.
_PAGE, _SAVE_EVERY = 1000, 1.0
#: A notice from the database can be lost. A server polls for its clients.
_POLL, _REMOTE_POLL = 1.0, 30.0

logger = logging.getLogger("jobledger.subscription")


class Consumer:
    """It has a connection of its own, so its reader may use the ledger, or be on another thread."""

    def __init__(self, port: Port, name: str, query: AuditQuery, turn: Turn) -> None:
        self._port, self._name, self._query, self._turn = port, name, query, turn.id
        self._handled = self._saved = turn.position
        self._saved_at = time.monotonic()

    def events(self, follow: bool) -> Generator[EventInfo, None, None]:
        port = self._port
        with ExitStack() as stack:
            stack.callback(port.close)
            stack.callback(self._save_if_possible)
            watch = stack.enter_context(closing(port.watch(work_only=False))) if follow else None
            while True:
                page = self._patiently(lambda: port.audit(self._query, self._handled, _PAGE))
                for number, event in enumerate(page.events):
                    # Saving is also how a consumer learns that another has taken its place.
                    if not number or self._is_due():
                        self._save()
                    yield EventInfo.of(event)
                    self._handled = event.position
                self._handled = max(page.position, self._handled)
                if not page.done:
                    continue
                if self._handled != self._saved and (page.events or self._is_due() or not watch):
                    self._save()
                if watch is None:
                    return
                is_quiet = port.is_remote and self._handled == self._saved
                watch.wait(_REMOTE_POLL if is_quiet else _POLL)

    def _is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= _SAVE_EVERY

    def _save(self) -> None:
        self._patiently(lambda: self._port.feeds.save(self._name, self._turn, self._handled))
        self._saved, self._saved_at = self._handled, time.monotonic()

    def _save_if_possible(self) -> None:
        """If it is not, those events come again."""
        if self._handled != self._saved:
            with suppress(JobledgerError):
                self._port.feeds.save(self._name, self._turn, self._handled)

    def _patiently(self, call: Callable[[], T]) -> T:
        delay = 0.0
        while True:
            try:
                return call()
            except Unreachable as error:
                if not delay:
                    logger.warning("subscription %s: %s; trying again", self._name, error)
                time.sleep(delay := min(delay * 2 or 0.05, _POLL))
