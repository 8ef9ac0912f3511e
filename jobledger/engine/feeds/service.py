"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable

from jobledger.engine.feeds.hooking import Hooking
from jobledger.engine.feeds.outbox import Outbox
from jobledger.engine.feeds.port import Lags
from jobledger.engine.feeds.subscribing import Subscribing
from jobledger.projections.past import follower
from jobledger.store import hashes, log, webhooks
from jobledger.store.database import Database


class FeedsService(Subscribing, Hooking):
    def __init__(self, database: Database, set_up: Callable[[], Database], user: str) -> None:
        self._database, self._set_up, self._user = database, set_up, user
        #: Not on the port, since it gives secrets.
        self.outbox = Outbox(database)

    def lags(self) -> Lags:
        database = self._database
        hashed, followed = hashes.last(database), follower.position(database)
        # The head is read last, so that nothing is ahead of it.
        hooks, head = webhooks.every(database), log.head(database)
        return Lags(
            head,
            {"hashes": head - (hashed.end if hashed else 0), "timeline": head - followed},
            {hook.name: head - hook.position for hook in hooks},
            {hook.name: hook.failures for hook in hooks},
        )
