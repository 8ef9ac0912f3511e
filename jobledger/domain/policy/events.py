"""What can happen to the policy."""

from typing import Any

from jobledger.domain.event import Event

POLICY_STREAM = "policy"


class PolicyChanged(Event, frozen=True):
    """The first one holds every setting, so that later defaults cannot change the past."""

    TYPE = "policy.changed"
    settings: dict[str, Any]
