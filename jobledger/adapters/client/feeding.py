"""Durable subscriptions and webhooks, in the Python API."""

from collections.abc import Generator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Unpack

from msgspec import Struct, structs

from jobledger.adapters.client.connection import Connection
from jobledger.adapters.client.event_filters import EventFilters, audit_query, filters_of, several
from jobledger.adapters.client.times import to_datetime, to_seconds
from jobledger.adapters.client.views import EventInfo
from jobledger.domain.errors import BadInput

if TYPE_CHECKING:
    from jobledger.engine.feeds.port import Keyed, Subscription, Webhook

#: A position in the log, or its end as it then stands.
After = int | Literal["now"]


class SubscriptionInfo(Struct, frozen=True):
    name: str
    owner: str
    #: Its latest consumer's.
    filters: dict[str, Any]
    position: int
    #: How many events, of any type, the log has after its position.
    lag: int
    saved_at: datetime


class WebhookInfo(Struct, frozen=True):
    name: str
    #: With `***` for any user and password.
    url: str
    #: `active`, `failing`, `unserved` while no server delivers it, or `void` after a restore.
    state: str
    types: tuple[str, ...]
    with_private: bool
    added_by: str
    added_at: datetime
    timeout_seconds: float | None
    position: int | None
    #: How many events, of any type, the log has after its position.
    lag: int | None
    delivered_at: datetime | None
    #: Since the last delivery.
    failures: int
    retry_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None


class KeyedWebhook(WebhookInfo, frozen=True):
    #: What signs its deliveries. It cannot be had again.
    secret: str


def _position(after: After) -> int | None:
    if after != "now" and type(after) is not int:
        raise BadInput(f"{after!r} is not a position: give a whole number, or 'now'")
    return None if after == "now" else after


def _subscription(it: "Subscription") -> SubscriptionInfo:
    saved_at = to_datetime(it.saved_at)
    return SubscriptionInfo(it.name, it.owner, filters_of(it.query), it.position, it.lag, saved_at)


def _fields(hook: "Webhook") -> list[Any]:
    return [
        to_datetime(value) if name.endswith("_at") and value is not None else value
        for name, value in structs.asdict(hook).items()
    ]


def _keyed(it: "Keyed") -> KeyedWebhook:
    values: list[Any] = [*_fields(it.webhook), it.secret]
    return KeyedWebhook(*values)


class Feeding(Connection):
    def subscribe(
        self, name: str, *, after: After = 0, follow: bool = True, **filters: Unpack[EventFilters]
    ) -> Generator[EventInfo, None, None]:
        """Events in log order, from where the last consumer of this name left off.

        An event counts as handled once the next is asked for, so each comes at least once. A new
        name starts from `after`. Without `follow`, it stops at the end of the log.
        """
        from jobledger.adapters.client.consumer import Consumer

        query = audit_query(self, filters)
        turn = self.port.feeds.subscribe(name, query, _position(after))
        return Consumer(self.port.another(), name, query, turn).events(follow)

    def subscriptions(self, *, everyone: bool = False) -> list[SubscriptionInfo]:
        """Your own. An operator may ask for everyone's."""
        return list(map(_subscription, self.port.feeds.subscriptions(everyone)))

    def reset_subscription(
        self, name: str, *, after: After = 0, owner: str | None = None
    ) -> SubscriptionInfo:
        """Move it back or forwards. A consumer that is running stops with `Refused`."""
        return _subscription(self.port.feeds.reset_subscription(name, _position(after), owner))

    def drop_subscription(self, name: str, *, owner: str | None = None) -> None:
        self.port.feeds.drop_subscription(name, owner)

    def add_webhook(
        self,
        name: str,
        url: str,
        *,
        type: str | Sequence[str] = (),
        after: After = "now",
        with_private: bool = False,
        timeout: str | timedelta = "10s",
    ) -> KeyedWebhook:
        """Have `jobledger serve` POST events to `url`, in order.

        `with_private` adds what only a job's owner and operators may see.
        """
        from jobledger.engine.feeds.port import Wanted

        wanted = Wanted(
            name, url, several(type), _position(after), with_private, to_seconds(timeout)
        )
        return _keyed(self.port.feeds.add_webhook(wanted))

    def webhooks(self) -> list[WebhookInfo]:
        return [WebhookInfo(*_fields(hook)) for hook in self.port.feeds.webhooks()]

    def webhook(self, name: str) -> WebhookInfo:
        return WebhookInfo(*_fields(self.port.feeds.webhook(name)))

    def reset_webhook(self, name: str, *, after: After) -> WebhookInfo:
        """Move it back to send events again, or forwards to skip some."""
        return WebhookInfo(*_fields(self.port.feeds.reset_webhook(name, _position(after))))

    def retry_webhook(self, name: str) -> WebhookInfo:
        """End its wait after a failure."""
        return WebhookInfo(*_fields(self.port.feeds.retry_webhook(name)))

    def rotate_webhook(self, name: str, *, overlap: str | timedelta = "24h") -> KeyedWebhook:
        """Give it a new secret. For `overlap`, deliveries are signed with the old one too."""
        return _keyed(self.port.feeds.rotate_webhook(name, to_seconds(overlap)))

    def remove_webhook(self, name: str, *, reason: str | None = None) -> WebhookInfo:
        """Gives it as it last stood, with the position that a successor would go on from."""
        return WebhookInfo(*_fields(self.port.feeds.remove_webhook(name, reason)))
