"""This part of the ledger's port."""

from typing import Protocol

from jobledger.domain.event import Cut
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments import messages as m


class ExperimentsPort(Protocol):
    def start(self, launch: m.Launch) -> Experiment:
        """If its trials are jobs, the first ones are submitted too."""

    def steer(self, steering: m.Steering) -> Experiment: ...
    def ask(self, experiment: int) -> Trial | None:
        """None when it wants no more trials. Refused while it has all that it may at once."""

    def tell(self, telling: m.Telling) -> Trial:
        """The trial comes back `stopped` if the rule for early stopping has stopped it."""

    def get(self, experiment: int) -> Experiment:
        """As it stands, without a look at its trials."""

    def trial(self, experiment: int, number: int, cut: Cut) -> m.Shown: ...
    def overviews(self, cut: Cut) -> list[m.Overview]:
        """Of every experiment, without improvements and reasons."""

    def overview(self, experiment: int, cut: Cut) -> m.Overview: ...
    def trials(self, experiment: int, after: int, cut: Cut) -> list[m.Shown]:
        """A page of those whose number is above `after`. They are numbered from 0."""

    def best(self, experiment: int, count: int, cut: Cut) -> list[Trial]: ...
    def curve(self, experiment: int, number: int, cut: Cut) -> m.Curve: ...
