"""The simulated queue: the waiting jobs by shape, and each pool's front of them."""

from collections import deque
from collections.abc import Hashable, Sequence
from operator import attrgetter

from jobledger.domain.job.state import Job
from jobledger.domain.matching.front import Front
from jobledger.domain.matching.meters import Meter, Used
from jobledger.domain.matching.shares import Account
from jobledger.domain.simulation.resting import Resting

_key = attrgetter("key")


class Line:
    """The waiting runs of one shape, and the places where they could start."""

    __slots__ = ("entrances", "jobs", "runs")

    def __init__(self) -> None:
        self.jobs: deque[Job] = deque()
        #: Their places in the workload.
        self.runs: deque[int] = deque()
        self.entrances: list[Entrance] = []


class Entrance:
    """The heads that one pool could start. Those under an exhausted meter stand aside from its
    front, so that a backlog behind a limit costs nothing until the limit has room again."""

    def __init__(self, terms: dict[int, Sequence[Meter]], used: Used) -> None:
        self._terms, self._used = terms, used
        self._front = Front()
        self.resting = Resting(self._front, {})
        #: By shape.
        self.heads: dict[int, Job] = {}
        #: By a hard meter's key: one such meter, and the shapes that wait under it.
        self._under: dict[Hashable, tuple[Meter, set[int]]] = {}
        self._exhausted: set[Hashable] = set()
        #: The keys whose use has moved since the front was last asked for.
        self.moved: set[Hashable] = set()

    def let_rest(self, own: dict[Hashable, Account]) -> None:
        self.resting = Resting(self._front, own)

    def put(self, head: Job) -> None:
        if self.resting.heads:
            self.resting.wake((head.group, head.owner))
        meters = self._terms[head.shape]
        if meters and head.shape not in self.heads:
            for meter in meters:
                if meter.key not in self._under:
                    self._under[meter.key] = meter, set()
                    self.moved.add(meter.key)
                self._under[meter.key][1].add(head.shape)
        self.heads[head.shape] = head
        if not meters or self._is_open(head.shape):
            self._front.put(head)

    def drop(self, shape: int) -> None:
        head = self.heads.pop(shape)
        if self.resting.heads:
            self.resting.wake((head.group, head.owner))
        self._front.drop(shape)
        for meter in self._terms[shape]:
            self._under[meter.key][1].remove(shape)

    def front(self) -> Front | None:
        """None if one meter stops them all, as a limit on everybody does time and again."""
        if not self.moved:
            return self._front
        moved = [self._under[key] for key in self.moved if key in self._under]
        for meter, shapes in moved:
            if len(shapes) == len(self.heads) and meter.is_exhausted(self._used):
                return None
        self.moved.clear()
        for meter, shapes in moved:
            self.resting.wake(self.resting.own.get(meter.key))
            if meter.is_exhausted(self._used) == (meter.key in self._exhausted):
                continue
            self._exhausted ^= {meter.key}
            for shape in shapes:
                if self._is_open(shape):
                    self._front.put(self.heads[shape])
                else:
                    self._front.drop(shape)
        return self._front

    def recall(self, given: Sequence[Job], cpus: int) -> bool:
        """Whether a round in which room ran short must be played again. The front is then ready.

        A job that does not fit is passed over, and keeps no room under its meter. So a narrower
        one that rests behind it may start after all.
        """
        terms, used = self._terms, self._used
        if not self.resting.wake_any(
            lambda job: job.needs.cpus <= cpus and all(m.room(used) for m in terms[job.shape])
        ):
            return False
        for job in given:
            self._front.put(self.heads[job.shape])
        return True

    def _is_open(self, shape: int) -> bool:
        return self._exhausted.isdisjoint(map(_key, self._terms[shape]))
