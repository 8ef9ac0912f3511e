"""The part of the ledger's port that keeps the positions of feeds. `audit` gives their events."""

from typing import Literal, Protocol

from msgspec import Struct

from jobledger.domain.webhook import TIMEOUT
from jobledger.engine.messages import AuditQuery

#: A position, or None for the end of the log as it then stands.
After = int | None


class Subscription(Struct, frozen=True):
    name: str
    owner: str
    #: Its latest consumer's.
    query: AuditQuery
    position: int
    lag: int
    saved_at: int


class Turn(Struct, frozen=True):
    """One consumer's right to a subscription, which ends when another takes it."""

    id: str
    position: int


class Wanted(Struct, frozen=True):
    name: str
    url: str
    types: tuple[str, ...] = ()
    after: After = None
    is_unveiled: bool = False
    timeout: float = TIMEOUT


class Webhook(Struct, frozen=True):
    name: str
    #: With no password. A `void` webhook has only its origin.
    url: str
    #: No server holds an `unserved` one. A `void` one is only in the log, as after a restore.
    state: Literal["active", "failing", "unserved", "void"]
    types: tuple[str, ...]
    is_unveiled: bool
    added_by: str
    added_at: int
    timeout: float | None = None
    position: int | None = None
    lag: int | None = None
    delivered_at: int | None = None
    failures: int = 0
    retry_at: int | None = None
    error: str | None = None
    failed_at: int | None = None


class Keyed(Struct, frozen=True):
    webhook: Webhook
    #: Given only this once.
    secret: str


class Lags(Struct, frozen=True):
    """How many events each follower and webhook is behind the head."""

    head: int
    followers: dict[str, int]
    webhooks: dict[str, int]
    #: By webhook, since its last delivery.
    failures: dict[str, int]


class FeedsPort(Protocol):
    def subscribe(self, name: str, query: AuditQuery, after: After) -> Turn:
        """Take the caller's subscription of that name. `after` is only for a new one."""

    def save(self, name: str, turn: str, position: int) -> None:
        """Refused once the turn has ended."""

    def subscriptions(self, of_everyone: bool = False) -> list[Subscription]: ...
    def reset_subscription(
        self, name: str, after: After, owner: str | None = None
    ) -> Subscription: ...
    def drop_subscription(self, name: str, owner: str | None = None) -> None: ...

    def add_webhook(self, wanted: Wanted) -> Keyed: ...
    def webhooks(self) -> list[Webhook]: ...
    def webhook(self, name: str) -> Webhook: ...
    def reset_webhook(self, name: str, after: After) -> Webhook: ...
    def retry_webhook(self, name: str) -> Webhook:
        """End its wait after a failure."""

    def rotate_webhook(self, name: str, overlap: float) -> Keyed:
        """Give it a new secret. The old one signs too, for so many seconds."""

    def remove_webhook(self, name: str, reason: str | None) -> Webhook:
        """Gives it as it last stood."""

    def lags(self) -> Lags: ...
