"""A subscription is its owner's own."""

from jobledger.domain.errors import Forbidden
from jobledger.engine.access.rules.bearer import Bearer
from jobledger.engine.feeds.port import Subscription


class FeedRules(Bearer):
    def feeds_subscriptions(self, of_everyone: bool = False) -> list[Subscription]:
        if of_everyone and not self._is_operator:
            raise Forbidden("only an operator may list everyone's subscriptions")
        return self._engine.feeds.subscriptions(of_everyone)

    def feeds_reset_subscription(
        self, name: str, after: int | None, owner: str | None = None
    ) -> Subscription:
        self._own(owner or self._name, "that subscription")
        return self._engine.feeds.reset_subscription(name, after, owner)

    def feeds_drop_subscription(self, name: str, owner: str | None = None) -> None:
        self._own(owner or self._name, "that subscription")
        self._engine.feeds.drop_subscription(name, owner)
