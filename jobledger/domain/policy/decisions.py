"""Changing the policy."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import ValidationError, convert, to_builtins

from jobledger.domain.errors import BadInput
from jobledger.domain.event import Fact
from jobledger.domain.policy import ranges
from jobledger.domain.policy.events import PolicyChanged
from jobledger.domain.policy.state import Policy


def create(setup: str, now: int) -> list[Fact]:
    return [Fact(now, PolicyChanged(to_builtins(Policy(setup=setup))))]


def change(
    policy: Policy,
    settings: Mapping[str, Any],
    checks: Collection[str],
    sites: Collection[str],
    now: int,
    reason: str | None = None,
) -> list[Fact]:
    before = to_builtins(policy)
    for name in settings.keys() - before.keys():
        raise BadInput(f"there is no setting {name!r}: choose from {', '.join(before)}")
    for name, value in settings.items():
        ranges.check(name, value)
    try:
        wanted = convert(before | dict(settings), Policy)
    except ValidationError as error:
        raise BadInput(f"the policy cannot take that: {error}".replace("$.", "")) from None
    for name in set(wanted.checks_off).difference(checks, policy.checks_off):
        raise BadInput(f"there is no check {name!r}: choose from {', '.join(checks)}")
    if wanted.default_site is not None and wanted.default_site not in sites:
        raise BadInput(f"there is no site {wanted.default_site!r}: see `jobledger site list`")
    changed = {name: value for name, value in to_builtins(wanted).items() if value != before[name]}
    return [Fact(now, PolicyChanged(changed, reason))] if changed else []
