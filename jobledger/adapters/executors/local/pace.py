"""How many very short jobs are worth claiming ahead."""

from jobledger.domain.job.state import Needs

#: In nanoseconds: the work to keep queued for a lane; a job that is not short; and the longest
#: that a job claimed ahead may wait.
HORIZON, LONG, STALE = 50_000_000, 100_000_000, 400_000_000
#: A shape is remembered for this long, which must outlast the turns of many owners.
MEMORY = 10_000_000_000
_MOST = 1000
_PROOF = 8


class Pace:
    """The recent run times of one shape's jobs."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.mean = 0.0
        self.last_end = 0
        self._streak = 0

    def note(self, began: int, ended: int) -> None:
        self.last_end = ended
        if ended - began > LONG:
            self.reset()
        else:
            self._streak += 1
            self.mean += (ended - began - self.mean) / min(self._streak, 200)

    def reset(self) -> None:
        self._streak = 0

    def depth(self) -> int:
        """For each lane. It grows with the evidence, so a few short jobs prove little."""
        if self._streak < _PROOF:
            return 0
        return min(int(HORIZON / (self.mean + 1)), 4 * self._streak, _MOST)
