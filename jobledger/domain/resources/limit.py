"""A limit on what users, groups and projects may run or queue."""

import re
from dataclasses import dataclass
from typing import Literal, Self, cast

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.named import Amount, parse_resource
from jobledger.domain.resources.value import Value, parse_count

EVERYONE = "PBS_ALL"
GENERIC = "PBS_GENERIC"

LimitKind = Literal["max_run", "max_queued"]
#: Overall, user, group or project.
Scope = Literal["o", "u", "g", "p"]

_NAME = re.compile(r"(max_run|max_queued)(?:(_soft)?|_res(_soft)?\.([A-Za-z][\w-]*))", re.ASCII)
_RULE = re.compile(r"\s*\[\s*([ougp])\s*:\s*([^\s=\[\],]+)\s*=\s*([^\s\]]+)\s*\]\s*")


@dataclass(frozen=True)
class LimitRule:
    scope: Scope
    entity: str
    amount: Amount


@dataclass(frozen=True)
class Limit(Value):
    """`max_run_res.mem=[u:alice=10gb],[g:PBS_GENERIC=4gb]`. With no resource, it counts jobs."""

    kind: LimitKind
    rules: tuple[LimitRule, ...]
    resource: str | None = None
    soft: bool = False

    @classmethod
    def _read(cls, text: str) -> Self:
        name, _, written = text.partition("=")
        named = _NAME.fullmatch(name.strip())
        if not named:
            raise BadInput(
                f"{name!r} is not a limit: use max_run, max_queued, max_run_res.RESOURCE, "
                "max_queued_res.RESOURCE, or a soft one such as max_run_soft"
            )
        rules = tuple(_rule(rule, named[4]) for rule in written.strip().strip("\"'").split(","))
        if len({(rule.scope, rule.entity) for rule in rules}) < len(rules):
            raise BadInput(f"{text!r} has two amounts for one name: remove one")
        return cls(cast(LimitKind, named[1]), rules, named[4], bool(named[2] or named[3]))

    @property
    def name(self) -> str:
        return limit_name(self.kind, self.resource, self.soft)

    def canonical(self) -> str:
        rules = (f"[{rule.scope}:{rule.entity}={rule.amount}]" for rule in self.rules)
        return f"{self.name}={','.join(rules)}"

    def amount_for(self, scope: Scope, entity: str = EVERYONE) -> Amount | None:
        """The entity's own amount, even when it is the higher, or else the generic one."""
        amounts = {rule.entity: rule.amount for rule in self.rules if rule.scope == scope}
        return amounts.get(entity, amounts.get(GENERIC))

    def __add__(self, other: Self) -> Self:
        """The rules of both. Where both name an entity, the right one's amount holds."""
        if other.name != self.name:
            raise BadInput(f"{self.name} and {other.name} are different limits: set each alone")
        rules = {(rule.scope, rule.entity): rule for rule in self.rules + other.rules}
        return type(self)(self.kind, tuple(rules.values()), self.resource, self.soft)


def limit_name(kind: LimitKind, resource: str | None, soft: bool) -> str:
    suffix = "_soft" if soft else ""
    return f"{kind}_res{suffix}.{resource}" if resource else kind + suffix


def _rule(text: str, resource: str | None) -> LimitRule:
    found = _RULE.fullmatch(text)
    if not found:
        raise BadInput(
            f"{text!r} is not a limit's rule: write [u:NAME=4], with u, g or p and a name or "
            f"{GENERIC}, or [o:{EVERYONE}=4]"
        )
    scope, entity, written = found.groups()
    if (scope == "o") != (entity == EVERYONE):
        raise BadInput(
            f"{text!r}: o and {EVERYONE} go only with each other; for each use {GENERIC}"
        )
    amount = parse_resource(resource, written) if resource else parse_count(written, "a job limit")
    if isinstance(amount, str):
        raise BadInput(f"{text!r}: the limit on {resource} must be a number or a size")
    return LimitRule(cast(Scope, scope), entity, amount)
