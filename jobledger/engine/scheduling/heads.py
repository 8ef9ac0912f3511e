"""Reading the front of the queue, at a cost that does not grow with the queue."""

import time
from collections import Counter
from collections.abc import Callable

from jobledger.domain.job.state import Job
from jobledger.domain.matching.matcher import Matcher, Scene
from jobledger.domain.matching.ranking import Ranking, arrival
from jobledger.projections import queue
from jobledger.store.database import Database

#: Of a line with more shapes than this, a round looks at only so many, the best first.
_WINDOW = 100
#: Reading all of such a line takes at most this share of the time.
_UPKEEP = 0.05

Asked = Callable[[], tuple[list[Job], bool]]


class _Crowd:
    """A line of many shapes, which need not be read whole again `until` a time."""

    def __init__(self, line: int, best_first: list[Job], until: float) -> None:
        self._line, self.until = line, until
        #: The best last.
        self._shapes = [job.shape for job in reversed(best_first)]
        #: By shape, of those in the window. Few change from one round to the next.
        self._heads: dict[int, Job] = {}
        self._stamps: dict[int, str] = {}

    def window(self, database: Database, ranking: Ranking) -> list[Job]:
        """Empty once none of its shapes has a job."""
        heads, stamps, found = self._heads, self._stamps, list[Job]()
        while self._shapes and not found:
            known = {shape: stamps.get(shape, "") for shape in self._shapes[-_WINDOW:]}
            for shape, stamp, head in queue.changed_heads(database, self._line, known):
                if stamp and head:
                    stamps[shape], heads[shape] = stamp, head
                elif stamps.pop(shape, None):
                    del heads[shape]
            found = ranking.within_line(list(heads.values()))
            self._shapes[-_WINDOW:] = [job.shape for job in reversed(found)]
        return found


class Heads:
    def __init__(self, database: Database, matcher: Matcher) -> None:
        self._database, self._matcher = database, matcher
        #: By line.
        self._crowded: dict[int, _Crowd] = {}
        #: Whether the last reading passed over a line that a limit or the site had shut.
        self.has_skipped = False
        #: Whether it found one job, with none behind it.
        self.is_alone = False

    def ask(self) -> Asked:
        return queue.ask_heads(self._database, self._matcher.site.name)

    def read(self, scene: Scene, ranking: Ranking, asked: Asked | None = None) -> list[Job]:
        """The first job of each shape that may matter, ready or not, in the order of arrival."""
        found, self.is_alone = (asked or self.ask())()
        self.has_skipped = False
        if len(found) >= queue.FIRST_SHAPES:
            sizes = Counter(job.line for job in found)
            longer = {job.line or 0: job for job in found if sizes[job.line] == queue.FIRST_SHAPES}
            found = [job for job in found if job.line not in longer]
            self._crowded = {line: each for line, each in self._crowded.items() if line in longer}
            for line, job in longer.items():
                if self._matcher.is_shut(job, scene):
                    self.has_skipped = True
                else:
                    found += self._of_line(line, ranking)
        return sorted(found, key=arrival)

    def _of_line(self, line: int, ranking: Ranking) -> list[Job]:
        began = time.monotonic()
        crowd = self._crowded.get(line)
        if crowd and began < crowd.until and (found := crowd.window(self._database, ranking)):
            return found
        found = queue.heads_of_line(self._database, line)
        if len(found) <= _WINDOW:
            self._crowded.pop(line, None)
            return found
        found = ranking.within_line(self._matcher.able(found))
        until = began + (time.monotonic() - began) / _UPKEEP
        self._crowded[line] = _Crowd(line, found, until)
        return found[:_WINDOW]
