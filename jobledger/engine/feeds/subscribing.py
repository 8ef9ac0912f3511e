"""Named subscriptions. Each name is its owner's own."""

from collections.abc import Callable

from msgspec import json

from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.engine.feeds import terms
from jobledger.engine.feeds.port import After, Subscription, Turn
from jobledger.engine.messages import AuditQuery
from jobledger.store import log, subscriptions
from jobledger.store.database import Database

#: For each owner.
MOST_SUBSCRIPTIONS = 1000
_LONGEST_QUERY = 8000


class Subscribing:
    _database: Database
    _set_up: Callable[[], Database]
    _user: str

    def _caller(self) -> str:
        identity = self._database.identity
        return identity.decode() if identity else self._user

    def subscribe(self, name: str, query: AuditQuery, after: After) -> Turn:
        database, owner, stored = self._set_up(), self._caller(), json.encode(query).decode()
        terms.check_name(name)
        if len(stored) > _LONGEST_QUERY:
            raise BadInput(f"a subscription's filters may have {_LONGEST_QUERY:,} characters")
        terms.check_query(database, query)
        if subscriptions.count_others(database, owner, name) >= MOST_SUBSCRIPTIONS:
            raise Refused(f"{owner} has {MOST_SUBSCRIPTIONS:,} subscriptions already: drop some")
        row = subscriptions.take(database, owner, name, stored, terms.position(database, after))
        return Turn(row.turn, row.position)

    def save(self, name: str, turn: str, position: int) -> None:
        position = terms.position(self._database, position)
        if not subscriptions.save(self._database, self._caller(), name, turn, position):
            raise Refused(
                f"another consumer has taken the subscription {name!r}, or it was reset or "
                "dropped: give each consumer a name of its own"
            )

    def subscriptions(self, of_everyone: bool = False) -> list[Subscription]:
        rows = subscriptions.listing(self._database, None if of_everyone else self._caller())
        head = log.head(self._database)
        return [_shown(row, head) for row in rows]

    def reset_subscription(self, name: str, after: After, owner: str | None = None) -> Subscription:
        database, owner = self._database, owner or self._caller()
        if row := subscriptions.reset(database, owner, name, terms.position(database, after)):
            return _shown(row, log.head(database))
        raise _absent(owner, name)

    def drop_subscription(self, name: str, owner: str | None = None) -> None:
        if not subscriptions.drop(self._database, owner := owner or self._caller(), name):
            raise _absent(owner, name)


def _absent(owner: str, name: str) -> NotFound:
    return NotFound(f"{owner} has no subscription {name!r}")


def _shown(row: subscriptions.Row, head: int) -> Subscription:
    query = json.decode(row.query, type=AuditQuery)
    return Subscription(row.name, row.owner, query, row.position, head - row.position, row.saved_at)
