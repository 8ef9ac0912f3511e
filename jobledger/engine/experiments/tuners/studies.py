"""Ask one of Optuna's samplers a single question, about trials that the ledger holds."""

from collections.abc import Container, Sequence
from typing import Any

from optuna import load_study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from jobledger.domain.experiment.ranges import Range
from jobledger.engine.experiments.tuners.coordinates import Coordinates, Group

#: What a sampler writes on a trial, to read it there later.
Notes = dict[str, Any]

_QUANTILE = FloatDistribution(0, 1)


class _View(InMemoryStorage):
    """Optuna's own storage would copy each trial, and lets none change once it has ended."""

    def __init__(self, trials: Sequence[FrozenTrial]) -> None:
        super().__init__()
        self._given = trials
        self.notes: Notes = {}

    def get_study_id_from_name(self, study_name: str) -> int:
        return 0

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return [StudyDirection.MINIMIZE]

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [trial for trial in self._given if states is None or trial.state in states]

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self.notes[key] = value


def frozen(
    number: int,
    state: TrialState,
    at: Coordinates,
    score: float | None = None,
    reports: dict[int, float] | None = None,
    notes: Notes | None = None,
) -> FrozenTrial:
    return FrozenTrial(
        number=number,
        trial_id=number,
        state=state,
        value=score,
        datetime_start=None,
        datetime_complete=None,
        params=at,
        distributions={},
        user_attrs={},
        system_attrs=notes or {},
        intermediate_values=reports or {},
    )


def sample(
    sampler: BaseSampler, trials: Sequence[FrozenTrial], number: int, group: Group
) -> tuple[Coordinates, Notes]:
    distributions: dict[str, BaseDistribution] = {
        key: _QUANTILE if isinstance(it, Range) else CategoricalDistribution(range(len(it.options)))
        for key, it in group.items()
    }
    view = _View(trials)
    study = load_study(study_name="experiment", storage=view, sampler=sampler)
    chosen = sampler.sample_relative(study, frozen(number, TrialState.RUNNING, {}), distributions)
    return {key: float(value) for key, value in chosen.items()}, view.notes
