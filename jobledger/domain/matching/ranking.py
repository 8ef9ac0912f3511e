"""Which waiting job is next: by priority with ageing, then fair share, then time in the queue."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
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
        groups, top = front.groups(), front.top_priority()
        oldest = self._oldest(groups, groups, top) if len(groups) == 1 else self._least(front, top)
        if len(oldest) == 1:
            return oldest.popitem()[1]
        debts = self._owner_debts(oldest)
        least = min(debts.values())
        tied = [oldest[account] for account, debt in debts.items() if debt == least]
        return tied[0] if len(tied) == 1 else min(tied, key=arrival)

    def is_pairwise(self, front: Front) -> bool:
        """Whether the order of any two of its jobs is the same whichever others are there."""
        policy = self._policy
        return policy.order == "fcfs" or not (
            policy.owner_shares or front.top_priority() is not None
        )

    def _least(self, front: Front, top: int | None) -> dict[Account, Job]:
        """Each account's oldest job at the top priority, in the groups of those that owe least."""
        groups, debts = front.groups(), self._group_debts(front, top)
        while True:
            least = min(debts.values())
            tied = [group for group, debt in debts.items() if debt == least]
            if oldest := self._oldest(groups, tied, top):
                return oldest
            for group in tied:
                del debts[group]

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

    def _group_debts(self, front: Front, top: int | None) -> dict[str | None, float]:
        """Use for each unit of share. The least goes first."""
        tallies, now, given = self._standing().groups, self._now, self._given
        groups = front.groups()
        debts = {g: tallies[g].use(now, given.get(g, 0)) for g in groups}
        shares: Mapping[Any, float] = self._policy.group_shares
        named: Mapping[Any, float] = self._policy.owner_shares
        for group, share in shares.items():
            if group in debts:
                debts[group] /= share
        # Where each user has a group of their own, the owners' shares must still count.
        for group in {*front.groups_of(named)}.difference(shares) if named else ():
            owners: Iterable[str | None] = groups[group]
            if top is not None:
                owners = [owner for _, owner in self._oldest(groups, [group], top)]
            debts[group] /= max(map(named.get, owners, repeat(1)), default=1)
        return debts

    def _owner_debts(self, accounts: Iterable[Account]) -> dict[Account, float]:
        """These decide between the accounts of groups that owe the same."""
        tallies, now, given = self._standing().of, self._now, self._given
        shares: Mapping[Any, float] = self._policy.owner_shares
        return {a: tallies(a)[1].use(now, given.get(a, 0)) / shares.get(a[1], 1) for a in accounts}

    def compare(self, job: Job, other: Job) -> tuple[Ground, bool]:
        """What decides between two jobs, and whether the first of them goes first."""
        both = Front(sorted([job, other], key=arrival))
        is_first = self.best(both) is job
        if self._policy.order == "fcfs":
            return "arrival", is_first
        top = max(job.needs.priority, other.needs.priority)
        if min(self.priority(job), self.priority(other)) < top:
            return "priority", is_first
        accounts = {(each.group, each.owner) for each in (job, other)}
        is_by_share = len(accounts) > 1 and any(
            len(set(debts.values())) > 1
            for debts in (self._group_debts(both, None), self._owner_debts(accounts))
        )
        return "share" if is_by_share else "arrival", is_first

    def within_line(self, jobs: Sequence[Job]) -> list[Job]:
        """Jobs of one account, the best first, and those that are not ready last."""
        now, priorities = self._now, set(map(_priority, jobs))
        if len(priorities) < 2 or self._policy.order == "fcfs":
            return sorted(jobs, key=arrival)
        top = max(priorities)
        return sorted(
            jobs,
            key=lambda job: (
                job.ready_at > now,
                -min(self.priority(job), top) if job.ready_at <= now else 0,
                arrival(job),
            ),
        )

    def priority(self, job: Job) -> int:
        step = self._policy.ageing * SECOND
        return job.needs.priority + (int((self._now - job.ready_at) // step) if step else 0)

    def give(self, job: Job, count: int) -> None:
        if self._policy.order != "fcfs":
            wide, given, account = width(job.needs) * count, self._given, (job.group, job.owner)
            given[job.group] = given.get(job.group, 0) + wide
            given[account] = given.get(account, 0) + wide
