"""Random, grid and batch: the tuners whose points are settled before any result is in."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

from msgspec import Raw, json

from jobledger.domain.experiment import tuning
from jobledger.domain.experiment.space import Point, Space, identity
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments.tuners import chance, lattice

#: After so many draws that are repeats, any point that is left will do.
_DRAWS = 10

#: The point at an index, or None past the end.
Listing = Callable[[int], Point | None]


class Listed:
    """A listing's points in order, less those that were tried before the space changed."""

    def __init__(self, listing: Listing, first: int, skips_tried: bool = True) -> None:
        self.needs_history = skips_tried and first > 0
        self._listing, self._first = listing, first
        self._untried: Listing | None = None

    def propose(self, number: int, history: Sequence[Trial]) -> Raw | None:
        if self.needs_history and self._untried is None:
            self._untried = _remembered(self._without(history[: self._first]))
        point = (self._untried or self._listing)(number - self._first)
        return None if point is None else Raw(json.encode(point))

    def _without(self, earlier: Sequence[Trial]) -> Iterator[Point]:
        tried = Counter(identity(json.decode(trial.parameters)) for trial in earlier)
        for point in map(self._listing, count()):
            if point is None:
                return
            if tried[key := identity(point)]:
                tried[key] -= 1
            else:
                yield point


def batch(experiment: Experiment) -> Listed:
    return Listed(_remembered(iter(tuning.batch_of(experiment.plan))), experiment.first_of_space)


def grid(experiment: Experiment, space: Space) -> Listed:
    points = lattice.of(space)

    def nth(index: int) -> Point | None:
        return None if space.size and index >= space.size else points.nth(index)

    return Listed(nth, experiment.first_of_space)


def random(experiment: Experiment, space: Space) -> Listed:
    first = experiment.first_of_space
    key = (experiment.plan.tuner.seed, first)
    if space.size is None:
        return Listed(lambda index: chance.draw(space, chance.quantiles(*key, index)), first, False)
    shuffled = chance.Shuffled(space, *key)
    if space.is_even:
        return Listed(shuffled.nth, first)
    # A shuffle would make each point as likely as any other: qloguniform would become uniform.
    return Listed(_remembered(_distinct(space, chance.quantiles(*key), shuffled)), first)


def _distinct(space: Space, source: Iterator[float], shuffled: chance.Shuffled) -> Iterator[Point]:
    seen, rest = set[bytes](), iter(shuffled)
    while len(seen) < shuffled.size:
        draws = (chance.draw(space, source) for _ in range(_DRAWS))
        fresh = (
            point for points in (draws, rest) for point in points if identity(point) not in seen
        )
        if (point := next(fresh, None)) is None:
            return
        seen.add(identity(point))
        yield point


def _remembered(points: Iterator[Point]) -> Listing:
    made: list[Point] = []

    def nth(index: int) -> Point | None:
        made.extend(islice(points, max(index + 1 - len(made), 0)))
        return made[index] if index < len(made) else None

    return nth
