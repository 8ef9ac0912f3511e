"""Limits, in the Python API."""

from datetime import datetime

from msgspec import Struct

from jobledger.adapters.client.connection import Connection
from jobledger.adapters.client.times import Time, to_datetime
from jobledger.engine.messages import LimitChange


class LimitInfo(Struct, frozen=True):
    #: One rule, in PBS's syntax.
    limit: str
    #: None for the whole ledger.
    site: str | None
    name: str
    scope: str
    entity: str
    #: Jobs, bytes, seconds or a count of the resource.
    amount: int
    set_by: str
    set_at: datetime | None
    reason: str | None


class Limiting(Connection):
    def limits(
        self,
        *,
        as_of: Time | None = None,
        known_at: Time | None = None,
        position: int | None = None,
    ) -> list[LimitInfo]:
        from jobledger.domain.policy.limits import name_of, text_of

        return [
            LimitInfo(
                text_of(rule), rule.site, name_of(rule), rule.scope, rule.entity, rule.amount,
                mark.by, to_datetime(mark.at), mark.reason,
            )
            for each in self.port.limits(self.cut(as_of, known_at, position))
            for rule, mark in [(each.rule, each.mark)]
            if mark
        ]  # fmt: skip

    def set_limits(
        self, *limits: str, site: str | None = None, reason: str | None = None
    ) -> list[LimitInfo]:
        """Add rules such as `max_run=[u:PBS_GENERIC=4]`, and give all that are then in force."""
        self.port.change_limits(LimitChange(set=limits, site=site, reason=reason))
        return self.limits()

    def unset_limits(
        self, *limits: str, site: str | None = None, reason: str | None = None
    ) -> list[LimitInfo]:
        """Remove all of a limit, as in `max_run`, or some rules, as in `max_run=[u:alice]`."""
        self.port.change_limits(LimitChange(unset=limits, site=site, reason=reason))
        return self.limits()
