"""The policy, the limits, and cleaning."""

from typing import Any

from msgspec import UNSET, UnsetType, defstruct, structs, to_builtins

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.limiting import LimitInfo
from jobledger.adapters.http.server.routes.queries import Past, keywords
from jobledger.adapters.http.server.routes.routing import Items, Routes, Strict
from jobledger.domain import retention
from jobledger.domain.policy.state import Policy
from jobledger.engine.messages import LimitChange
from jobledger.engine.retention.port import Cleaned

route = Routes("rules")

_SETTINGS: list[Any] = [(f.name, f.type | UnsetType, UNSET) for f in structs.fields(Policy)]
PolicyUpdate: Any = defstruct(
    "PolicyUpdate", [*_SETTINGS, ("reason", str | None, None)], bases=(Strict,)
)
_SUPPOSED = [each for each in _SETTINGS if each[0] in retention.SETTINGS]
Cleaning: Any = defstruct("Cleaning", [("dry_run", bool, False), *_SUPPOSED], bases=(Strict,))


class LimitUpdate(Strict):
    """Rules in PBS's syntax, such as `max_run=[u:PBS_GENERIC=4]`."""

    set: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()
    site: str | None = None
    reason: str | None = None


@route("GET /policy", "policy")
def show_policy(ledger: Client) -> Policy:
    """Every setting. Sizes are bytes, and durations are seconds."""
    return ledger.policy()


@route("PATCH /policy", "set_policy")
def change_policy(ledger: Client, body: PolicyUpdate) -> Policy:
    """Replace the settings that are given."""
    return ledger.set_policy(**to_builtins(body))


@route("POST /clean", "retention.clean", lane="slow")
def clean(ledger: Client, body: Cleaning) -> Cleaned:
    """Remove what the retention policy no longer keeps. A dry run may suppose other settings."""
    return ledger.clean(**to_builtins(body))


@route("GET /limits", "limits")
def list_limits(ledger: Client, query: Past) -> Items[LimitInfo]:
    """The rules in force."""
    return Items(ledger.limits(**keywords(query)))


@route("PATCH /limits", "change_limits")
def change_limits(ledger: Client, body: LimitUpdate) -> Items[LimitInfo]:
    """Set and unset rules, and give all that are then in force."""
    ledger.port.change_limits(LimitChange(**structs.asdict(body)))
    return Items(ledger.limits())
