"""The tree-structured Parzen estimator, through Optuna's sampler."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Raw, json
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState

from jobledger.domain.experiment import space
from jobledger.domain.experiment.ranges import Range
from jobledger.domain.experiment.space import Point, identity
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments.tuners import chance, coordinates, studies
from jobledger.engine.experiments.tuners.coordinates import Coordinates, Group

_STARTUP_TRIALS, _CANDIDATES = 10, 24
#: How far from a point that has been tried to look for one that has not, in quantiles.
_REACHES = (0.02, 0.05, 0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.5, 0.5, 1, 1, 1, 1)


class Seen(NamedTuple):
    trial: Trial
    identity: bytes
    frozen: FrozenTrial


class Tpe:
    """It keeps nothing between proposals but each trial's translation."""

    needs_history = True

    def __init__(self, experiment: Experiment) -> None:
        self._plan, self._space = experiment.plan, space.load(experiment.plan.search_space)
        self._seen: dict[int, Seen] = {}

    def propose(self, number: int, history: Sequence[Trial]) -> Raw | None:
        past = [self._see(trial) for trial in history if trial.number < number]
        source = chance.quantiles(self._plan.tuner.seed, number)
        best = coordinates.build(self._space, partial(self._sample, past, number, source))
        tried = {seen.identity for seen in past}
        for point in self._nearest(best, source):
            if identity(point) not in tried:
                return Raw(json.encode(point))
        return None

    def _sample(
        self, past: Sequence[Seen], number: int, source: Iterator[float], group: Group
    ) -> Coordinates:
        options = self._plan.tuner.options
        sampler = TPESampler(
            n_startup_trials=int(options.get("startup_trials", _STARTUP_TRIALS)),
            n_ei_candidates=int(options.get("candidates", _CANDIDATES)),
            seed=int(next(source) * (1 << 32)),
            multivariate=True,
            constant_liar=True,
        )
        # Only trials that have these parameters count, so a new option or space starts at random.
        trials = [seen.frozen for seen in past if group.keys() <= seen.frozen.params.keys()]
        return studies.sample(sampler, trials, number, group)[0] or _around({}, 1, source, group)

    def _nearest(self, point: Point, source: Iterator[float]) -> Iterator[Point]:
        """The point, then some further and further off, and at last all that there are."""
        yield point
        centre = coordinates.locate(self._space, point)
        for reach in _REACHES:
            yield coordinates.build(self._space, partial(_around, centre, reach, source))
        if self._space.size:
            yield from chance.Shuffled(self._space, self._plan.tuner.seed)
        else:
            yield from (chance.draw(self._space, source) for _ in range(10_000))

    def _see(self, trial: Trial) -> Seen:
        seen = self._seen.get(trial.number)
        if seen is None or (seen.trial is not trial and seen.trial != trial):
            point = json.decode(trial.parameters)
            frozen = self._frozen(trial, coordinates.locate(self._space, point))
            seen = self._seen[trial.number] = Seen(trial, identity(point), frozen)
        return seen

    def _frozen(self, trial: Trial, at: Coordinates) -> FrozenTrial:
        score = self._plan.score
        if trial.state == "succeeded" and trial.value is not None:
            return studies.frozen(trial.number, TrialState.COMPLETE, at, score(trial.value))
        if trial.state == "stopped" and trial.last is not None:
            reports = {trial.steps: score(trial.last)}
            return studies.frozen(trial.number, TrialState.PRUNED, at, reports=reports)
        if trial.state == "cancelled":
            return studies.frozen(trial.number, TrialState.FAIL, at)
        # The sampler ignores a failed trial, and would go back there. It keeps away from a running
        # one, which it always counts among the bad.
        return studies.frozen(trial.number, TrialState.RUNNING, at)


def _around(
    centre: Coordinates, reach: float, source: Iterator[float], group: Group
) -> Coordinates:
    """With a reach of 1, it is a random draw."""
    chosen: Coordinates = {}
    for key, parameter in group.items():
        middle, far = (centre[key], reach) if key in centre else (0.5, 1)
        if isinstance(parameter, Range):
            low, high = max(middle - far, 0), min(middle + far, 1)
            chosen[key] = low + (high - low) * next(source)
        elif next(source) < far:
            chosen[key] = parameter.listed[int(next(source) * len(parameter.listed))]
        else:
            chosen[key] = middle
    return chosen
