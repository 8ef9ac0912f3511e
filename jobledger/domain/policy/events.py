"""What can happen to the policy."""

from typing import Any, Literal

from msgspec import Struct

from jobledger.domain.event import Event

POLICY_STREAM = "policy"


class PolicyChanged(Event, frozen=True):
    """The first one holds every setting, so that later defaults cannot change the past."""

    TYPE = "policy.changed"
    settings: dict[str, Any]
    reason: str | None = None


class Rule(Struct, frozen=True, omit_defaults=True):
    """One amount of a PBS limit."""

    kind: Literal["max_run", "max_queued"]
    #: Overall, user, group or project.
    scope: Literal["o", "u", "g", "p"]
    entity: str
    #: Jobs, or with a resource its count, bytes or seconds.
    amount: int
    resource: str | None = None
    soft: bool = False
    #: None for the whole ledger.
    site: str | None = None


class LimitSet(Event, frozen=True):
    TYPE = "policy.limit-set"
    rules: tuple[Rule, ...]
    reason: str | None = None


class LimitUnset(Event, frozen=True):
    TYPE = "policy.limit-unset"
    rules: tuple[Rule, ...]
    reason: str | None = None
