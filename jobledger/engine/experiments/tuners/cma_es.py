"""CMA-ES, through Optuna's sampler. Choices, and the parameters inside them, are left to TPE.

The sampler keeps its state in notes on trials, and the ledger stores no such thing. The state is
made again by telling a sampler each past generation in turn.
"""

import math
from collections.abc import Iterator, Sequence

from optuna.samplers import CmaEsSampler
from optuna.trial import FrozenTrial, TrialState

from jobledger.domain.experiment.ranges import Range
from jobledger.domain.experiment.state import Experiment
from jobledger.engine.experiments.tuners import coordinates, studies
from jobledger.engine.experiments.tuners.coordinates import Coordinates, Group
from jobledger.engine.experiments.tuners.tpe import Seen, Tpe

#: A generation that lies within this many quantiles has converged, and the search starts again.
_CONVERGED = 1e-9


class CmaEs(Tpe):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        plan, self._first = experiment.plan, experiment.first_of_space
        self._numbers = {
            key: parameter
            for key, parameter in coordinates.group_of(self._space).items()
            if isinstance(parameter, Range) and parameter.size != 1
        }
        usual = 4 + int(3 * math.log(len(self._numbers)))
        self._population = int(plan.tuner.options.get("population", usual))
        self._is_serial = (plan.concurrency or (1 if plan.trial else None)) == 1
        #: Each generation that has been told, and the sampler's notes after it.
        self._told: list[tuple[list[Seen], studies.Notes]] = []

    def _sample(
        self, past: Sequence[Seen], number: int, source: Iterator[float], group: Group
    ) -> Coordinates:
        others = {key: parameter for key, parameter in group.items() if key not in self._numbers}
        chosen = super()._sample(past, number, source, others) if others else {}
        if len(others) == len(group):
            return chosen
        carrier = studies.frozen(0, TrialState.COMPLETE, {}, 0, notes=self._restore(past))
        return chosen | self._ask([carrier], int(next(source) * (1 << 31)))[0]

    def _ask(self, trials: Sequence[FrozenTrial], seed: int) -> tuple[Coordinates, studies.Notes]:
        sampler = CmaEsSampler(n_startup_trials=0, popsize=self._population, seed=seed)
        # The sampler draws only 16 bits of its own seed, and adds the trial's number to them.
        return studies.sample(sampler, trials, seed, self._numbers)

    def _restore(self, past: Sequence[Seen]) -> studies.Notes:
        notes: studies.Notes = {}
        for index, generation in enumerate(self._generations(past)):
            if index == len(self._told) or self._told[index][0] != generation:
                self._told[index:] = [(generation, self._tell(notes, generation))]
            notes = self._told[index][1]
        return notes

    def _tell(self, notes: studies.Notes, generation: Sequence[Seen]) -> studies.Notes:
        points = [seen.frozen.params for seen in sorted(generation, key=self._rank)]
        axes = ([point[key] for point in points] for key in self._numbers)
        if all(max(axis) - min(axis) < _CONVERGED for axis in axes):
            return {}
        notes = notes or self._ask([], 0)[1]
        # CMA-ES heeds only the order, so a trial with no value needs none to be made up.
        ranked = [
            studies.frozen(rank, TrialState.COMPLETE, point, rank, notes=notes)
            for rank, point in enumerate(points)
        ]
        return self._ask(ranked, 0)[1]

    def _rank(self, seen: Seen) -> tuple[int, int, float]:
        trial = seen.trial
        if seen.frozen.state is TrialState.COMPLETE:
            return 0, 0, self._plan.score(trial.value or 0)
        if seen.frozen.state is TrialState.PRUNED:
            return 1, -trial.steps, self._plan.score(trial.last or 0)
        return 2, 0, 0

    def _generations(self, past: Sequence[Seen]) -> Iterator[list[Seen]]:
        """A trial is of the generation that was open when it was proposed."""
        members: list[Seen] = []
        for seen in past[self._first :]:
            if full := self._closed(members, None if self._is_serial else seen.trial.proposed_at):
                yield full
                members = []
            is_over = seen.trial.state in ("succeeded", "stopped", "failed")
            if is_over and self._numbers.keys() <= seen.frozen.params.keys():
                members.append(seen)
        if full := self._closed(members, None):
            yield full

    def _closed(self, members: Sequence[Seen], at: int | None) -> list[Seen] | None:
        """The better half pulls the search towards it, so failures may fill only the other."""
        if len(members) < self._population:
            return None
        ended = [seen for seen in members if at is None or (seen.trial.ended_at or 0) <= at]
        failed = [seen for seen in ended if seen.frozen.state is TrialState.RUNNING]
        if len(ended) < self._population or len(ended) - len(failed) < self._population // 2:
            return None
        valued = [seen for seen in ended if seen.frozen.state is not TrialState.RUNNING]
        return [*valued, *failed][: self._population]
