"""Accounts that their own limits have stopped, and that a round need not look at again.

A round that leaves no job waiting for room has tried every head, so a meter stopped those that are
left. Where the meters are the account's alone, they stop it in every such round until one of them
moves, or it has a new head, or time changes the order of its running jobs' expected ends.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence

from jobledger.domain.job.state import Job
from jobledger.domain.matching.front import Front
from jobledger.domain.matching.matcher import Plan
from jobledger.domain.matching.meters import Meter
from jobledger.domain.matching.shares import Account


def own_meters(terms: Iterable[tuple[Job, Sequence[Meter]]]) -> dict[Hashable, Account]:
    """By key, the meters of those accounts that have none that is soft or shared."""
    users: dict[Hashable, set[Account]] = {}
    mixed: set[Account] = set()
    for job, meters in terms:
        for meter in meters:
            users.setdefault(meter.key, set()).add((job.group, job.owner))
            if meter.is_soft:
                mixed.add((job.group, job.owner))
    mixed.update(*(accounts for accounts in users.values() if len(accounts) > 1))
    return {key: accounts.pop() for key, accounts in users.items() if mixed.isdisjoint(accounts)}


class Resting:
    def __init__(self, front: Front, own: dict[Hashable, Account]) -> None:
        self._front, self.own, self._may_rest = front, own, set(own.values())
        #: Those that have been taken from the front.
        self.heads: dict[Account, list[Job]] = {}

    def settle(self, plan: Plan) -> None:
        """Each head that the round passed either rests, or goes back to the front."""
        moving = {(job.group, job.owner) for job in plan.jobs}
        for job in plan.passed:
            account = job.group, job.owner
            if plan.is_full or account in moving or account not in self._may_rest:
                self._front.put(job)
            else:
                self.heads.setdefault(account, []).append(job)

    def wake(self, account: Account | None) -> None:
        if account in self.heads:
            for job in self.heads.pop(account):
                self._front.put(job)

    def wake_any(self, matters: Callable[[Job], bool]) -> bool:
        """Wake those that have such a head, and say if there were any."""
        found = [account for account, heads in self.heads.items() if any(map(matters, heads))]
        for account in found:
            self.wake(account)
        return bool(found)
