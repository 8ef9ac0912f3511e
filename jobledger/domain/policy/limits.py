"""The limits in force, and the events that change them."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jobledger.domain.capacity import BUILT_IN
from jobledger.domain.errors import BadInput, NotFound
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.policy.events import LimitSet, LimitUnset, Rule
from jobledger.domain.policy.state import InForce
from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.limit import Limit, limit_name
from jobledger.domain.resources.named import STANDARD, Amount
from jobledger.domain.site.state import Mark


def fold(stream: Iterable[Recorded]) -> list[InForce]:
    found: dict[Rule, InForce] = {}
    for event in stream:
        data = event.fact.data
        if isinstance(data, LimitSet):
            mark = Mark(event.actor, event.fact.occurred_at, data.reason)
            found |= {_subject(rule): InForce(rule, mark) for rule in data.rules}
        elif isinstance(data, LimitUnset):
            for rule in data.rules:
                found.pop(_subject(rule), None)
    return list(found.values())


def _subject(rule: Rule) -> Rule:
    return replace(rule, amount=0)


def parse(text: str, site: str | None) -> list[Rule]:
    """Read `max_run_res.mem=[u:alice=10gb],[g:PBS_GENERIC=4gb]`."""
    limit = Limit.parse(text)
    if limit.resource in {*STANDARD, "cpus", "memory"}.difference(BUILT_IN):
        raise BadInput(
            f"jobs are not counted by {limit.resource}: limit {', '.join(BUILT_IN)}, or a "
            "resource of a site's own"
        )
    rules = [
        Rule(
            limit.kind,
            each.scope,
            each.entity,
            _number(each.amount),
            limit.resource,
            limit.soft,
            site,
        )
        for each in limit.rules
    ]
    if any(rule.amount >> 63 for rule in rules):
        raise BadInput(f"{text!r} holds an amount that is too large: unset the limit instead")
    return rules


def _number(amount: Amount) -> int:
    if isinstance(amount, Duration):
        return int(amount.seconds)
    return amount.bytes if isinstance(amount, Size) else amount


def name_of(rule: Rule) -> str:
    return limit_name(rule.kind, rule.resource, rule.soft)


def amount_text(amount: int, resource: str | None) -> str:
    if resource == "walltime":
        return str(Duration(amount * 1000))
    return Size(amount).canonical() if resource == "mem" else str(amount)


def text_of(rule: Rule) -> str:
    """In PBS's syntax."""
    amount = amount_text(rule.amount, rule.resource)
    return f"{name_of(rule)}=[{rule.scope}:{rule.entity}={amount}]"


def set_rules(
    limits: Sequence[InForce], rules: Sequence[Rule], reason: str | None, now: int
) -> list[Fact]:
    """Rules for other names stay as they are, as with qmgr's `+=`."""
    standing = {each.rule for each in limits}
    new = tuple(rule for rule in {_subject(r): r for r in rules}.values() if rule not in standing)
    return [Fact(now, LimitSet(new, reason))] if new else []


def unset_rules(
    limits: Sequence[InForce], texts: Sequence[str], site: str | None, reason: str | None, now: int
) -> list[Fact]:
    """A text is a limit's name, for all its rules, or has rules, whose amounts do not matter."""
    here = [each.rule for each in limits if each.rule.site == site]
    gone: list[Rule] = []
    for text in texts:
        name, _, written = (part.strip() for part in text.partition("="))
        named = {part.strip("[] \"'").partition("=")[0].strip() for part in written.split(",")}
        found = [
            rule
            for rule in here
            if name_of(rule) == name and (not written or f"{rule.scope}:{rule.entity}" in named)
        ]
        if not found or (written and len(found) < len(named)):
            where = f"at site {site}" if site else "for the whole ledger"
            raise NotFound(f"no limit {text} is set {where}: see `jobledger limit list`")
        gone += found
    return [Fact(now, LimitUnset(tuple(dict.fromkeys(gone)), reason))] if gone else []
