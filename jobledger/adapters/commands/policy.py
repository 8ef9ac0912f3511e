"""`policy`."""

from typing import Any

import click
from msgspec import structs

from jobledger.adapters.commands import data, terminal, wording
from jobledger.adapters.commands.command import Group, open_ledger
from jobledger.domain import retention
from jobledger.domain.errors import BadInput
from jobledger.domain.policy.state import DURATIONS, SHARES, SIZES, Policy
from jobledger.domain.quantities import format_duration, format_size, parse_duration, parse_size


@click.group(cls=Group)
def policy() -> None:
    """See or change the settings for sanity, retries and matching. Every change is an event."""


@policy.command()
def show(as_json: bool) -> None:
    """Show every setting."""
    _show(open_ledger().policy(), as_json)


@policy.command("set")
@click.argument("settings", nargs=-1, required=True, metavar="NAME=VALUE...")
@click.option("--reason", help="Recorded with the change.")
def set_policy(settings: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    """Change settings. An empty value clears one.

    \b
    jobledger policy set max_lfns=200 retries=1 backoff=10s
    jobledger policy set checks_off=input-count,output-data
    jobledger policy set group_shares.physics=3 owner_shares.alice=2 half_life=7d
    jobledger policy set keep_output=90d --reason 'the disk is filling'
    jobledger policy set 'dn_map.alice=/O=Example/CN=Alice'
    """
    ledger = open_ledger()
    standing = ledger.policy()
    dn_map = standing.dn_map
    wanted: dict[str, Any] = {}
    for setting in settings:
        whole, text = split(setting)
        name, _, owner = whole.partition(".")
        if name == "dn_map" and owner:
            others = {dn: known for dn, known in dn_map.items() if known != owner}
            wanted[name] = dn_map = dn_map | {text: owner} if text else others
        elif name in SHARES and owner:
            shares = wanted.setdefault(name, dict(getattr(standing, name)))
            shares.pop(owner, None)
            shares |= {owner: _number(name, float, text)} if text else {}
        else:
            # The ledger refuses a name with a suffix, and lists those that there are.
            wanted[whole] = _value(name, text)
    _show(changed := ledger.port.set_policy(wanted, reason), as_json)
    if any(getattr(changed, n) not in (None, getattr(standing, n)) for n in retention.SETTINGS):
        terminal.warn(
            "Workers begin to remove files in an hour. To see which: jobledger clean --dry-run"
        )


def split(setting: str) -> tuple[str, str]:
    name, equals, text = setting.partition("=")
    if not equals:
        raise BadInput(f"write {setting!r} as NAME=VALUE; `jobledger policy show` lists the names")
    name, dot, owner = name.partition(".")
    return name.replace("-", "_") + dot + owner, text


def how_long(text: str) -> float | None:
    return None if text.strip().lower() in ("", "forever") else parse_duration(text)


def _value(name: str, text: str) -> Any:
    default = getattr(Policy(), name, None)
    if name in retention.SETTINGS:
        return how_long(text)
    if name in DURATIONS or name in SIZES:
        return parse_size(text) if name in SIZES else parse_duration(text)
    if isinstance(default, tuple):
        return [part.strip() for part in text.split(",") if part.strip()]
    if isinstance(default, dict):
        entry = "NAME=SHARE" if name in SHARES else "OWNER=DN"
        raise BadInput(f"write {name}.{entry} to set one, and leave out the value to remove it")
    if isinstance(default, bool):
        return click.BOOL.convert(text, None, None)
    if isinstance(default, int | float):
        return _number(name, type(default), text)
    return text or None


def _number(name: str, kind: type, text: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise BadInput(f"{name} must be a number, not {text!r}") from None


def _show(policy: Policy, as_json: bool) -> None:
    if as_json:
        return data.print_json(policy)
    values = structs.asdict(policy)
    values |= {name: format_duration(values[name]) for name in DURATIONS}
    values |= {name: format_size(values[name]) for name in SIZES}
    for name in retention.SETTINGS:
        values[name] = "forever" if values[name] is None else format_duration(values[name])
    values["checks_off"] = list(policy.checks_off)
    values["dn_map"] = [f"{owner}={dn}" for dn, owner in policy.dn_map.items()]
    for name in SHARES:
        values[name] = [f"{who}={share:g}" for who, share in values[name].items()]
    values["backfill"] = "yes" if policy.backfill else "no"
    terminal.pairs({k: "-" if v in (None, []) else wording.brief(v) for k, v in values.items()})
