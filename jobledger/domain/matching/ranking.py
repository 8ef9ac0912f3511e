"""Which waiting job is next: by priority with ageing, then fair share, then time in the queue."""

from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from typing import Literal

from jobledger.domain.job.state import Job
from jobledger.domain.matching.shares import Account, Standing, width
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND

#: A job's place in the order of arrival.
arrival: Callable[[Job], tuple[int, int, int]] = attrgetter("ready_at", "number", "element")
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
        if len(jobs) == 1 or self._policy.order == "fcfs":
            return jobs[0]
        priorities = set(map(_priority, jobs))
        if len(priorities) > 1:
            # Ageing lifts a job up to higher priorities, and never past them. Otherwise an old
            # backlog would shut out everybody who came later, whatever their share.
            top = max(priorities)
            jobs = [job for job in jobs if self.priority(job) >= top]
        oldest = {(job.group, job.owner): job for job in reversed(jobs)}
        if len(oldest) == 1:
            return jobs[0]
        debts = self.debts(oldest)
        least = min(debts.values())
        return min([oldest[account] for account in debts if debts[account] == least], key=arrival)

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
        owners, groups = self._policy.owner_shares, self._policy.group_shares
        if owners:
            # Where each user has a group of their own, the owners' shares must still count.
            largest: dict[str, float] = {}
            for group, owner in accounts:
                share = owners.get(str(owner), 1)
                largest[str(group)] = max(share, largest.get(str(group), 0))
            groups = largest | groups
        debts = {}
        for account in accounts:
            (group, owner), (of_group, of_owner) = account, tallies(account)
            debts[account] = (
                of_group.use(now, given.get(group, 0)) / groups.get(str(group), 1),
                of_owner.use(now, given.get(account, 0)) / owners.get(str(owner), 1),
            )
        return debts

    def give(self, job: Job, count: int) -> None:
        wide = width(job.needs) * count
        for key in (job.group, (job.group, job.owner)):
            self._given[key] = self._given.get(key, 0) + wide
