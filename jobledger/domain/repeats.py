"""The facts that an import reported and the ledger had already, which no other's retraction takes.

Each is named by the position at which the log first had it. A file's facts were mostly stored
together, so runs of positions are short to write: `12-40 57`.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable

FORM = re.compile(r"(?:[0-9]{1,18}(?:-[0-9]{1,18})?(?: |\Z))*")


class Repeats:
    def __init__(self, runs: Iterable[tuple[int, int]] = ()) -> None:
        #: The first and last position of each, in order, with no two that touch.
        self.runs: list[tuple[int, int]] = []
        for first, last in sorted(runs):
            if self.runs and first <= self.runs[-1][1] + 1:
                self.runs[-1] = self.runs[-1][0], max(self.runs[-1][1], last)
            else:
                self.runs.append((first, last))

    @classmethod
    def at(cls, positions: set[int]) -> "Repeats":
        firsts = sorted([each for each in positions if each - 1 not in positions])
        lasts = sorted([each for each in positions if each + 1 not in positions])
        return cls(zip(firsts, lasts, strict=True))

    @classmethod
    def read(cls, *texts: str) -> "Repeats":
        ends = (run.partition("-") for text in texts for run in text.split())
        return cls((int(first), int(last or first)) for first, _, last in ends)

    def __str__(self) -> str:
        return " ".join(f"{a}-{b}" if a < b else str(a) for a, b in self.runs)

    def __contains__(self, position: object) -> bool:
        index = bisect_right(self.runs, (position, float("inf")))
        return index > 0 and position in range(self.runs[index - 1][1] + 1)
