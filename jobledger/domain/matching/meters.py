"""What a job counts against: limits, its site's capacity, and its array's throttle."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import ceil
from typing import Literal

from msgspec import Struct

from jobledger.domain.job.state import Job, Needs
from jobledger.domain.policy.events import Rule
from jobledger.domain.policy.state import InForce
from jobledger.domain.resources.limit import EVERYONE, GENERIC, LimitKind
from jobledger.domain.site.state import Site

#: PBS counts the jobs that name no project as one project.
NO_PROJECT = "_pbs_project_default"
#: Shapes come and go, so what is remembered of them is bounded.
MOST_REMEMBERED = 50_000

Used = Mapping[Hashable, int]


class Meter(Struct, frozen=True, gc=False):
    """A bound on what a set of jobs holds at once, and how much of it one such job takes."""

    #: The same for all the jobs that count together.
    key: Hashable
    weight: int
    amount: int
    is_soft: bool
    source: Literal["limit", "capacity", "throttle"]
    limit: InForce
    #: The user, group or project that is counted, even under a generic rule.
    entity: str

    def room(self, used: Used) -> int:
        """For how many more such jobs."""
        left = self.amount - used.get(self.key, 0)
        return left // self.weight if left > 0 else 0

    def is_exhausted(self, used: Used) -> bool:
        """Whether it stops every job that counts against it, however small."""
        return not self.is_soft and used.get(self.key, 0) >= self.amount


def weight(needs: Needs, resource: str | None) -> int:
    match resource:
        case None:
            return 1
        case "ncpus":
            return max(needs.cpus, 1)
        case "mem":
            return needs.memory or 0
        case "ngpus":
            return needs.gpus
        case "walltime":
            return ceil(needs.walltime or 0)
    return dict(needs.resources).get(resource, 0)


class Meters:
    """The limits of one kind, as they bear on each job."""

    def __init__(
        self, kind: LimitKind, limits: Iterable[InForce], sites: Iterable[Site] = ()
    ) -> None:
        self._rules: dict[tuple[object, ...], dict[str, InForce]] = {}
        for each in limits:
            if (rule := each.rule).kind == kind:
                family = rule.site, rule.scope, rule.resource, rule.soft
                self._rules.setdefault(family, {})[rule.entity] = each
        self._capacities = {site.name: _capacity(site) for site in sites}
        self._throttles = kind == "max_run"
        self._known: dict[tuple[int, str | None], Sequence[Meter]] = {}

    def of(self, job: Job, site: str | None) -> Sequence[Meter]:
        found = self._known.get((job.shape, site))
        if found is None:
            if len(self._known) > MOST_REMEMBERED:
                self._known.clear()
            found = self._known[job.shape, site] = [m for m in self._all(job, site) if m.weight]
        return found

    def used(self, counted: Iterable[tuple[Job, str | None, int]]) -> Counter[Hashable]:
        """The totals of jobs, each given with its site and the number of its like."""
        totals: Counter[Hashable] = Counter()
        for job, site, count in counted:
            for meter in self.of(job, site):
                totals[meter.key] += meter.weight * count
        return totals

    def _all(self, job: Job, site: str | None) -> Iterable[Meter]:
        needs = job.needs
        entities = {"o": EVERYONE, "u": job.owner, "g": job.group, "p": job.project or NO_PROJECT}
        for family, by_entity in self._rules.items():
            entity = entities[str(family[1])]
            if family[0] not in (None, site) or entity is None:
                continue
            # A named entity's rule replaces the generic one, even when it is the higher.
            if limit := by_entity.get(entity) or by_entity.get(GENERIC):
                rule = limit.rule
                taken = weight(needs, rule.resource)
                yield Meter(
                    (*family, entity), taken, rule.amount, rule.soft, "limit", limit, entity
                )
        for rule in self._capacities.get(site or "", ()):
            key, taken = (site, rule.resource), weight(needs, rule.resource)
            yield Meter(key, taken, rule.amount, False, "capacity", InForce(rule, None), EVERYONE)
        if needs.throttle and self._throttles:
            limit = InForce(Rule("max_run", "o", EVERYONE, needs.throttle), None)
            yield Meter(job.number, 1, needs.throttle, False, "throttle", limit, EVERYONE)


def _capacity(site: Site) -> list[Rule]:
    has = site.description
    amounts = {"ncpus": has.cpus, "mem": has.memory, "ngpus": has.gpus} | has.resources
    return [
        Rule("max_run", "o", EVERYONE, amount, resource, site=site.name)
        for resource, amount in amounts.items()
        if amount is not None
    ]
