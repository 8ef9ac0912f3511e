"""The rules that a simulation runs under, and the changes that a what-if makes to them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from jobledger.domain.capacity import BUILT_IN, Resources
from jobledger.domain.errors import BadInput, JobledgerError
from jobledger.domain.policy import decisions as policy_decisions
from jobledger.domain.policy import limits as rules
from jobledger.domain.policy.events import LimitUnset
from jobledger.domain.policy.state import InForce, Policy
from jobledger.domain.site import decisions as site_decisions
from jobledger.domain.site.description import Description
from jobledger.domain.site.state import EVERYONE, Site

SETTINGS = ("order", "backfill", "ageing", "half_life", "owner_shares", "group_shares")


class SiteEdit(Struct, frozen=True, omit_defaults=True):
    #: Of its description. Resources are changed one by one, and None removes one.
    fields: dict[str, Any] = {}
    limits: tuple[str, ...] = ()
    remove_limits: tuple[str, ...] = ()
    #: Jobs that are bound to one of these sites may run here too.
    takes_from: tuple[str, ...] = ()


class Scenario(Struct, frozen=True, omit_defaults=True):
    """What is not named stays as the ledger has it. The names are those of a what-if file."""

    sites: dict[str, SiteEdit] = {}
    add_sites: dict[str, SiteEdit] = {}
    remove_sites: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    remove_limits: tuple[str, ...] = ()
    #: Any of `SETTINGS`. Shares are changed one by one, and None removes one.
    settings: dict[str, Any] = {}


class Setup(Struct, frozen=True):
    policy: Policy
    limits: Sequence[InForce]
    sites: dict[str, Site]
    #: By site: those whose jobs it may take as well.
    takes_from: dict[str, tuple[str, ...]] = {}
    #: The sites that a what-if has named.
    edited: frozenset[str] = frozenset()

    def without(self, idle: Sequence[str]) -> "Setup":
        kept = {n: site for n, site in self.sites.items() if n in self.edited or n not in idle}
        return replace(self, sites=kept)


class BadChange(BadInput):
    """`place` is the keys that lead to the fault in a what-if file."""

    def __init__(self, place: Sequence[str | int], problem: str) -> None:
        super().__init__(f"{'.'.join(step for step in place if isinstance(step, str))}: {problem}")
        self.place = place


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    try:
        yield
    except BadChange:
        raise
    except JobledgerError as error:
        raise BadChange(place, str(error).removeprefix(f"{'.'.join(map(str, place))} ")) from None


def apply(scenario: Scenario, setup: Setup) -> Setup:
    sites, limits, takes_from = dict(setup.sites), list(setup.limits), {}
    for index, name in enumerate(scenario.remove_sites):
        with at("remove_sites", index):
            _require(name, setup)
            if name in scenario.sites:
                raise BadInput(f"site {name} is both changed and removed: choose one")
        sites.pop(name, None)
    edits = [("sites", *each) for each in scenario.sites.items()]
    edits += [("add_sites", *each) for each in scenario.add_sites.items()]
    for key, name, edit in edits:
        with at(key, name):
            if key == "sites":
                _require(name, setup, ", or put it under add_sites")
            else:
                sites[name] = _new_site(name, edit, setup)
            sites[name] = _described(sites[name], edit.fields)
        for index, other in enumerate(edit.takes_from):
            with at(key, name, "takes_from", index):
                _require(other, setup)
        if edit.takes_from:
            takes_from[name] = edit.takes_from
    resources = {name for site in sites.values() for name in site.description.resources}
    limits = _limited(limits, scenario, None, resources, ())
    for key, name, edit in edits:
        limits = _limited(limits, edit, name, resources, (key, name))
    policy = _settled(setup.policy, scenario.settings)
    return Setup(policy, limits, sites, takes_from, frozenset(scenario.sites))


def _require(name: str, setup: Setup, remedy: str = "") -> None:
    if name not in setup.sites:
        raise BadInput(f"there is no site {name!r}: choose from {', '.join(setup.sites)}{remedy}")


def _new_site(name: str, edit: SiteEdit, setup: Setup) -> Site:
    site_decisions.check_name(name)
    if name in setup.sites:
        raise BadInput(f"there is a site {name} already: change it under sites")
    if edit.fields.get("cpus") is None:
        raise BadInput("a new site needs its cpus: add them")
    return Site(name, Resources(0, 0, 0), (EVERYONE,), None, Description(executor="local"))


def _described(site: Site, fields: dict[str, Any]) -> Site:
    has = to_builtins(site.description) | fields
    has["resources"] = _merged(site.description.resources, fields.get("resources", {}))
    description = convert(has, Description)
    site_decisions.check(site.name, description)
    return replace(site, description=description)


def _merged(had: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in (had | changes).items() if value is not None}


def _limited(
    limits: list[InForce],
    edit: Scenario | SiteEdit,
    site: str | None,
    resources: set[str],
    place: tuple[str, ...],
) -> list[InForce]:
    """Removals come first, so that a limit can be replaced whole."""
    for index, text in enumerate(edit.remove_limits):
        with at(*place, "remove_limits", index):
            [unset] = rules.unset_rules(limits, [text], site, None, 0)
        assert isinstance(unset.data, LimitUnset)
        limits = [each for each in limits if each.rule not in unset.data.rules]
    for index, text in enumerate(edit.limits):
        with at(*place, "limits", index):
            for rule in rules.parse(text, site):
                if rule.kind == "max_queued":
                    raise BadInput(
                        "max_queued refuses submissions, and a what-if keeps every recorded "
                        "one: remove it, or use max_run"
                    )
                if rule.resource not in (None, *BUILT_IN, *resources):
                    raise BadInput(f"no site has the resource {rule.resource}: give one some")
                limits = [it for it in limits if replace(it.rule, amount=rule.amount) != rule]
                limits.append(InForce(rule, None))
    return limits


def _settled(policy: Policy, settings: dict[str, Any]) -> Policy:
    for name, value in settings.items():
        with at(name):
            if name not in SETTINGS:
                raise BadInput(f"this does not bear on matching: choose from {', '.join(SETTINGS)}")
            wanted = _merged(getattr(policy, name), value) if isinstance(value, dict) else value
            sites = [policy.default_site or ""]
            policy_decisions.change(policy, {name: wanted}, (), sites, 0)
        policy = convert(to_builtins(policy) | {name: wanted}, Policy)
    return policy
