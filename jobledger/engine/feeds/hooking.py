"""Adding, steering and removing webhooks."""

import base64
import secrets
from collections.abc import Callable, Sequence

from jobledger.domain import webhook as w
from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.domain.event import Event, Fact, Recorded
from jobledger.domain.quantities import SECOND
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.feeds import terms
from jobledger.engine.feeds.port import After, Keyed, Wanted, Webhook
from jobledger.engine.messages import AuditQuery
from jobledger.store import log, webhooks
from jobledger.store.database import Database

#: Each takes a thread of a server.
MOST_WEBHOOKS = 100
_LONGEST_OVERLAP = 30 * 86400


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Hooking:
    _database: Database
    _set_up: Callable[[], Database]

    def _change(self, name: str, change: Callable[[int], Event]) -> None:
        """`change` takes the time, changes the webhook's row, and gives the event."""
        terms.check_name(name)
        database, stream = self._set_up(), w.WEBHOOK_PREFIX + name

        def use_case(changes: Changes) -> None:
            facts = [Fact(changes.now, change(changes.now))]
            changes.record_other(stream, log.stream_version(database, stream), facts, wake=False)

        decide(database, command_id("webhook"), use_case)

    def _require_row(self, name: str) -> None:
        if self.webhook(name).state == "void":
            raise Refused(f"the webhook {name} has lost its URL and secret: add it again")

    def add_webhook(self, wanted: Wanted) -> Keyed:
        database, name, secret = self._set_up(), wanted.name, _new_secret()
        terms.check_name(name)
        origin = w.origin(wanted.url)
        if not w.SHORTEST_TIMEOUT <= wanted.timeout <= w.LONGEST_TIMEOUT:
            raise BadInput(
                f"a time-out must be from {w.SHORTEST_TIMEOUT:g} to {w.LONGEST_TIMEOUT:g} seconds"
            )
        terms.check_query(database, AuditQuery(wanted.types))

        def add(_: int) -> Event:
            names = [row.name for row in webhooks.every(database)]
            if name in names:
                raise Refused(f"there is a webhook {name} already: remove it, or take another name")
            if len(names) >= MOST_WEBHOOKS:
                raise Refused(f"a ledger may have {MOST_WEBHOOKS} webhooks at most: remove one")
            after, is_unveiled = terms.position(database, wanted.after), wanted.is_unveiled
            webhooks.add(
                database, name, wanted.url, wanted.types, is_unveiled, wanted.timeout, secret, after
            )
            return w.WebhookAdded(origin, after, wanted.types, is_unveiled)

        self._change(name, add)
        return Keyed(self.webhook(name), secret)

    def reset_webhook(self, name: str, after: After) -> Webhook:
        def reset(_: int) -> Event:
            self._require_row(name)
            webhooks.reset(self._database, name, position := terms.position(self._database, after))
            return w.WebhookReset(position)

        self._change(name, reset)
        return self.webhook(name)

    def retry_webhook(self, name: str) -> Webhook:
        self._require_row(name)
        webhooks.hurry(self._database, name)
        return self.webhook(name)

    def rotate_webhook(self, name: str, overlap: float) -> Keyed:
        if not 0 <= overlap <= _LONGEST_OVERLAP:
            raise BadInput("an old secret may go on signing for 0 seconds to 30 days")
        secret = _new_secret()

        def rotate(now: int) -> Event:
            self._require_row(name)
            webhooks.rotate(self._database, name, secret, now + round(overlap * SECOND))
            return w.WebhookRotated(overlap)

        self._change(name, rotate)
        return Keyed(self.webhook(name), secret)

    def remove_webhook(self, name: str, reason: str | None) -> Webhook:
        seen: list[Webhook] = []

        def remove(_: int) -> Event:
            seen.append(self.webhook(name))
            webhooks.drop(self._database, name)
            return w.WebhookRemoved(reason)

        self._change(name, remove)
        return seen[-1]

    def webhook(self, name: str) -> Webhook:
        terms.check_name(name)
        if found := self._shown(log.read_stream(self._database, w.WEBHOOK_PREFIX + name)):
            return found
        raise NotFound(f"there is no webhook {name}: see `jobledger webhook list`")

    def webhooks(self) -> list[Webhook]:
        streams = log.read_streams(self._database, w.WEBHOOK_PREFIX)
        return list(filter(None, map(self._shown, streams)))

    def _shown(self, stream: Sequence[Recorded]) -> Webhook | None:
        if not stream or isinstance(stream[-1].fact.data, w.WebhookRemoved):
            return None
        event = next(e for e in reversed(stream) if isinstance(e.fact.data, w.WebhookAdded))
        added, name = event.fact.data, event.stream.removeprefix(w.WEBHOOK_PREFIX)
        assert isinstance(added, w.WebhookAdded)
        recorded = added.types, added.is_unveiled, event.actor, event.fact.occurred_at
        database = self._database
        if (row := webhooks.get(database, name)) is None:
            return Webhook(name, added.origin, "void", *recorded)
        is_held = row.held_until > database.now()
        return Webhook(
            name, w.without_password(row.url),
            "unserved" if not is_held else "failing" if row.failures else "active",
            *recorded, row.timeout, row.position, log.head(database) - row.position,
            row.delivered_at, row.failures, row.retry_at, row.error, row.failed_at,
        )  # fmt: skip
