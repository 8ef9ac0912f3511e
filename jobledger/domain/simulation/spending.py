"""Fair share's standing, kept up as simulated time goes by."""

from collections import deque

from jobledger.domain.job.state import Job
from jobledger.domain.matching import shares
from jobledger.domain.matching.shares import HOUR, Account, Standing, Tally


class Spending(Standing):
    """It comes to what `shares.decay` gives, with no sum over the past at each step."""

    def __init__(self, half_life: float) -> None:
        super().__init__()
        weights = shares.decay(0, half_life)
        self._hourly, self._remembered = weights[-1], len(weights)
        self._hour = 0
        #: The cost and width that ended in each remembered hour, by account.
        self._past: deque[tuple[int, dict[Account, list[int]]]] = deque()
        self._last_hour: dict[Tally, int] = {}

    def advance(self, now: int) -> None:
        hour, past = now // HOUR, self._past
        if hour == self._hour:
            return
        if past:
            self.fade(self._hourly ** (hour - self._hour))
        self._hour = hour
        while past and hour - past[0][0] >= self._remembered:
            self._forget(*past.popleft())

    def end(self, job: Job, started_at: int, now: int) -> None:
        account, wide = (job.group, job.owner), shares.width(job.needs)
        cost, hour = wide * (now - started_at), self._hour
        self.hold(job, -1, -1, -started_at)
        self.spend(account, cost, wide)
        if not self._past or self._past[-1][0] != hour:
            self._past.append((hour, {}))
        spent = self._past[-1][1]
        if total := spent.get(account):
            total[0] += cost
            total[1] += wide
        else:
            spent[account] = [cost, wide]
            group, owner = self.of(account)
            self._last_hour[group] = self._last_hour[owner] = hour

    def _forget(self, hour: int, spent: dict[Account, list[int]]) -> None:
        weight = self._hourly ** (self._hour - hour)
        for account, (cost, wide) in spent.items():
            self.spend(account, -cost * weight, -wide * weight)
            for tally in self.of(account):
                # What rounding leaves behind would break a tie between two who have used nothing.
                if self._last_hour[tally] == hour:
                    tally.cost = tally.ended = 0.0
