"""Which waiting job is next: by priority with ageing, then fair share, then time in the queue."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal

from jobledger.domain.job.state import Job
from jobledger.domain.matching.front import Front, Groups
from jobledger.domain.matching.front import arrival as arrival
from jobledger.domain.matching.shares import Account, Standing, width
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND

Ground = Literal["priority", "share", "arrival"]
_priority = attrgetter("needs.priority")


class Ranking:
    """For one round of matching. The standing is asked for only when owners compete."""

    def __init__(self, policy: Policy, standing: Callable[[], Standing], now: int) -> None:
        self._policy, self._standing, self._now = policy, standing, now
        #: The width given out in this round, by account and by group.
        self._given: dict[Account | str | None, int] = {}

    def first(self, jobs: Sequence[Job]) -> Job:
        """Of jobs in the order of arrival."""
        return self.best(Front(jobs))

    def best(self, front: Front) -> Job:
        if len(front.jobs) == 1 or self._policy.order == "fcfs":
            return front.jobs[0]
        oldest = self._contenders(front.groups(), front.top_priority())
        if len(oldest) == 1:
            return oldest.popitem()[1]
        debts = self.debts(oldest)
        least = min(debts.values())
        return min([oldest[account] for account in debts if debts[account] == least], key=arrival)

    def is_pairwise(self, front: Front) -> bool:
        """Whether the order of any two of its jobs is the same whichever others are there."""
        policy = self._policy
        return policy.order == "fcfs" or not (
            policy.owner_shares or front.top_priority() is not None
        )

    def _contenders(self, groups: Groups, top: int | None) -> dict[Account, Job]:
        """Each account's oldest job at the top priority, less groups that are sure to lose."""
        if len(groups) == 1:
            return self._oldest(groups, groups, top)
        # An owner's share can stand for the group's, so such a group's debt is not known yet.
        named = self._policy.owner_shares.keys()
        unsure = (
            [g for g, owners in groups.items() if not named.isdisjoint(owners)] if named else []
        )
        found, debts = self._oldest(groups, unsure, top), self._group_debts(groups)
        for group in unsure:
            del debts[group]
        while debts:
            least = min(debts.values())
            tied = [group for group, debt in debts.items() if debt == least]
            if oldest := self._oldest(groups, tied, top):
                return found | oldest
            for group in tied:
                del debts[group]
        return found

    def _oldest(
        self, groups: Groups, among: Iterable[str | None], top: int | None
    ) -> dict[Account, Job]:
        found = {}
        for group in among:
            for owner, jobs in groups[group].items():
                for job in jobs:
                    # Ageing lifts a job up to higher priorities, and never past them. Otherwise
                    # an old backlog would shut out everybody who came later, whatever their share.
                    if top is None or self.priority(job) >= top:
                        found[group, owner] = job
                        break
        return found

    def _group_debts(self, groups: Iterable[str | None]) -> dict[str | None, float]:
        tallies, now, given = self._standing().groups, self._now, self._given
        debts = {g: tallies[g].use(now, given.get(g, 0)) for g in groups}
        for group, share in self._policy.group_shares.items():
            if group in debts:
                debts[group] /= share
        return debts

    def compare(self, job: Job, other: Job) -> tuple[Ground, bool]:
        """What decides between two jobs, and whether the first of them goes first."""
        is_first = self.first(sorted([job, other], key=arrival)) is job
        if self._policy.order == "fcfs":
            return "arrival", is_first
        top = max(job.needs.priority, other.needs.priority)
        if min(self.priority(job), self.priority(other)) < top:
            return "priority", is_first
        accounts = {(each.group, each.owner) for each in (job, other)}
        is_by_share = len(accounts) > 1 and len(set(self.debts(accounts).values())) > 1
        return "share" if is_by_share else "arrival", is_first

    def within_line(self, jobs: Sequence[Job]) -> list[Job]:
        """Jobs of one account, the best first, and those that are not ready last."""
        now, top = self._now, max(map(_priority, jobs), default=0)
        by_priority = self._policy.order != "fcfs"
        return sorted(
            jobs,
            key=lambda job: (
                job.ready_at > now,
                -min(self.priority(job), top) if by_priority and job.ready_at <= now else 0,
                arrival(job),
            ),
        )

    def priority(self, job: Job) -> int:
        step = self._policy.ageing * SECOND
        return job.needs.priority + (int((self._now - job.ready_at) // step) if step else 0)

    def debts(self, accounts: Collection[Account]) -> dict[Account, tuple[float, float]]:
        """Use for each unit of share: the group's, then the owner's. The least goes first."""
        tallies, now, given = self._standing().of, self._now, self._given
        owners: Mapping[Any, float] = self._policy.owner_shares
        groups: Mapping[Any, float] = self._policy.group_shares
        if owners:
            # Where each user has a group of their own, the owners' shares must still count.
            largest: dict[str | None, float] = {}
            for group, owner in accounts:
                largest[group] = max(owners.get(owner, 1), largest.get(group, 0))
            groups = {**largest, **groups}
        debts, by_group = {}, {}
        for account in accounts:
            (group, owner), (of_group, of_owner) = account, tallies(account)
            if group not in by_group:
                by_group[group] = of_group.use(now, given.get(group, 0)) / groups.get(group, 1)
            own = of_owner.use(now, given.get(account, 0)) / owners.get(owner, 1)
            debts[account] = by_group[group], own
        return debts

    def give(self, job: Job, count: int) -> None:
        wide = width(job.needs) * count
        for key in (job.group, (job.group, job.owner)):
            self._given[key] = self._given.get(key, 0) + wide
