"""What owners and groups have used, for fair share. A cost is in CPU microseconds."""

from collections import defaultdict
from itertools import chain
from operator import itemgetter

from jobledger.domain.job.state import ACTIVE, Job, Needs
from jobledger.domain.quantities import SECOND

HOUR = 3600 * SECOND
#: A GPU costs as much as this many CPUs.
_GPU = 8
#: Use that is this many half-lives old is forgotten.
_MEMORY = 10

#: A group, and an owner in it.
Account = tuple[str | None, str | None]


def width(needs: Needs) -> int:
    return (needs.cpus or 1) + _GPU * needs.gpus


def decay(now: int, half_life: float) -> dict[int, float]:
    """What the use that ended in each hour counts for, by the hour's number."""
    hours, present = half_life * SECOND / HOUR, now // HOUR
    return {present - age: 0.5 ** (age / hours) for age in range(int(_MEMORY * hours) + 1)}


class Consumption:
    """The cost and the width of the attempts that have ended, by hour, group and owner."""

    def __init__(self) -> None:
        self.totals: dict[tuple[int, str, str], list[int]] = {}

    def note(self, before: Job, after: Job) -> None:
        """Count the attempt that ended between two states of a job, if one did."""
        if before.worker and before.state in ACTIVE and after.state not in ACTIVE:
            self.add(before, after.changed_at)

    def add(self, job: Job, ended_at: int) -> None:
        if job.started_at is None:
            return
        key, wide = (ended_at // HOUR, job.group or "", job.owner or ""), width(job.needs)
        total = self.totals.get(key) or self.totals.setdefault(key, [0, 0])
        total[0] += wide * (ended_at - job.started_at)
        total[1] += wide


class Tally:
    """One owner's or group's use."""

    __slots__ = ("cost", "ended", "held", "running", "starts")

    def __init__(self) -> None:
        #: Of the attempts that have ended, decayed: their cost, and their widths.
        self.cost = self.ended = 0.0
        #: The widths of the attempts that workers hold, and of those of them that have started.
        self.held = self.running = 0
        #: The sum of each running attempt's width times its start.
        self.starts = 0

    def so_far(self, now: int) -> float:
        return self.cost + (self.running * now - self.starts)

    def use(self, now: int, more: int) -> float:
        """With `more` width held. What is held is charged in advance for a usual run, or one
        owner would get every CPU that comes free at once."""
        usual = self.cost / self.ended if self.ended else SECOND
        return self.cost + (self.running * now - self.starts) + (self.held + more) * usual


class Standing:
    def __init__(self) -> None:
        self.groups: dict[str | None, Tally] = defaultdict(Tally)
        self._tallies: dict[Account, tuple[Tally, Tally]] = {}

    def of(self, account: Account) -> tuple[Tally, Tally]:
        """The group's tally, and the owner's within it."""
        found = self._tallies.get(account)
        if found is None:
            found = self._tallies[account] = self.groups[account[0]], Tally()
        return found

    def spend(self, account: Account, cost: float, ended: float) -> None:
        for tally in self.of(account):
            tally.cost += cost
            tally.ended += ended

    def hold(self, job: Job, count: int, running: int, starts: int) -> None:
        """Count attempts like the job's, of which `running` began at times that sum to `starts`.

        Negative numbers take them away again.
        """
        wide = width(job.needs)
        for tally in self.of((job.group, job.owner)):
            tally.held += wide * count
            tally.running += wide * running
            tally.starts += wide * starts

    def fade(self, factor: float) -> None:
        for tally in chain(self.groups.values(), map(itemgetter(1), self._tallies.values())):
            tally.cost *= factor
            tally.ended *= factor
