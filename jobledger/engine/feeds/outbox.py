"""What a server has to deliver for each webhook, and how each delivery went."""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from jobledger.domain.event import Recorded
from jobledger.domain.quantities import SECOND
from jobledger.engine import audit
from jobledger.engine.access import privacy
from jobledger.engine.messages import AuditQuery
from jobledger.projections import settings
from jobledger.store import webhooks
from jobledger.store.database import Database

#: A lease lasts for the webhook's time-out and this many seconds. A delivery that begins within
#: them has therefore ended before any other server can take the webhook.
MARGIN = 5.0

_PAGE = 200
#: Seconds between tries: at first, at most, and at most when a receiver asks for longer.
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED = 1.0, 300.0, 3600.0
#: A reader who owns nothing.
_NOBODY = "\0"


class Due(NamedTuple):
    hook: webhooks.Row
    ledger: str
    secrets: list[str]
    events: list[Recorded]
    #: Where it stands once all the events are delivered.
    position: int
    #: The log had nothing further.
    done: bool
    #: Seconds until the next try. There are no events meanwhile.
    wait: float = 0


def backoff(failures: int, asked: float = 0) -> float:
    """Seconds to wait after so many failures in a row."""
    wait = min(_FIRST_WAIT * 2.0 ** min(failures - 1, 20), _LONGEST_WAIT)
    return max(wait * random.uniform(0.8, 1), min(asked, _LONGEST_ASKED))


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    @cached_property
    def _ledger(self) -> str:
        return settings.ledger_uuid(self._database)

    def hold(self, holder: str) -> list[str]:
        """The webhooks that are this server's, for the next `MARGIN` seconds."""
        return webhooks.hold(self._database, holder, MARGIN)

    def release(self, holder: str, names: Sequence[str]) -> None:
        webhooks.release(self._database, holder, names)

    def due(self, name: str, holder: str) -> Due | None:
        """None if the webhook is gone, or another server's."""
        hook, now = webhooks.get(self._database, name), self._database.now()
        if hook is None or hook.holder != holder:
            return None
        if hook.retry_at is not None and hook.retry_at > now:
            wait = (hook.retry_at - now) / SECOND
            return Due(hook, self._ledger, [], [], hook.position, True, wait)
        # The event that failed goes alone, as it will most likely fail again.
        limit = 1 if hook.failures else _PAGE
        page = audit.page(self._database, AuditQuery(tuple(hook.types)), hook.position, limit)
        events = page.events
        if not hook.is_unveiled:
            events = privacy.events(events, _NOBODY, lambda _: [])
        old = [hook.old_secret] if hook.old_secret and hook.old_secret_until > now else []
        return Due(hook, self._ledger, [hook.secret, *old], events, page.position, page.done)

    def delivered(self, due: Due, position: int) -> bool:
        """False if the webhook has been changed or taken since, and the rest are not to be sent."""
        return webhooks.advance(self._database, due.hook, position, has_delivered=True)

    def passed(self, due: Due) -> None:
        """Move past the events of other types."""
        webhooks.advance(self._database, due.hook, due.position, has_delivered=False)

    def failed(self, due: Due, position: int, error: str, asked: float) -> float:
        """Gives the seconds until the next try."""
        wait = backoff(due.hook.failures + 1, asked)
        error = f"event {position}: {error}"
        webhooks.fail(self._database, due.hook, position - 1, error, round(wait * SECOND))
        return wait
