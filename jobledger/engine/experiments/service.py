"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from jobledger.domain.errors import Refused
from jobledger.domain.event import Cut
from jobledger.domain.experiment import decisions as experiment_decisions
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import OPEN, Trial
from jobledger.engine.experiments import messages as m
from jobledger.engine.experiments import views
from jobledger.engine.experiments.telling import Teller
from jobledger.projections import experiments
from jobledger.store.database import Database

if TYPE_CHECKING:
    from jobledger.engine.experiments.driver import Driver
    from jobledger.engine.submit import Submitter


class ExperimentsService:
    def __init__(self, database: Database, submitter: Callable[[], "Submitter"]) -> None:
        self._database, self._submitter = database, submitter
        self._teller = Teller(database)

    @cached_property
    def driver(self) -> "Driver":
        from jobledger.engine.experiments.driver import Driver

        return Driver(self._database, self._submitter())

    def start(self, launch: m.Launch) -> Experiment:
        from jobledger.engine.experiments import steering

        return self._supply(steering.start(self._database, self._submitter(), launch).number)

    def steer(self, steering: m.Steering) -> Experiment:
        from jobledger.engine.experiments.steering import steer

        experiments.standing(self._database, steering.experiment)
        steer(self._database, steering)
        return self._supply(steering.experiment)

    def _supply(self, number: int) -> Experiment:
        # What stops this process from proposing trials may not stop a worker, or not for long.
        with suppress(Refused):
            while self.driver.step(number, None):
                pass
        return self.get(number)

    def ask(self, experiment: int) -> Trial | None:
        for trial in self.driver.step(experiment, asked=1):
            return self._teller.remember(trial)
        it, progress = experiments.standing(self._database, experiment)
        is_open = progress.pending or not experiment_decisions.completion(
            it, progress, self._database.now()
        )
        if it.state == "running" and is_open and not experiment_decisions.room(it, progress):
            raise Refused(
                f"experiment {experiment} has {progress.active} trials out, and may have no more "
                "at once: tell it of one first"
            )
        return None

    def tell(self, telling: m.Telling) -> Trial:
        trial = self._teller.tell(telling)
        if trial.state not in OPEN:
            # It may have been the last. The trial's end stands even if this process cannot say.
            with suppress(Refused):
                self.driver.step(trial.experiment, None)
        return trial

    def get(self, experiment: int) -> Experiment:
        return experiments.standing(self._database, experiment)[0]

    def trial(self, experiment: int, number: int, cut: Cut) -> m.Shown:
        return views.trial(self._database, experiment, number, cut)

    def overviews(self, cut: Cut) -> list[m.Overview]:
        return views.overviews(self._database, cut)

    def overview(self, experiment: int, cut: Cut) -> m.Overview:
        return views.overview(self._database, experiment, cut)

    def trials(self, experiment: int, after: int, cut: Cut) -> list[m.Shown]:
        return views.trials(self._database, experiment, after, cut)

    def best(self, experiment: int, count: int, cut: Cut) -> list[Trial]:
        return views.best(self._database, experiment, count, cut)

    def curve(self, experiment: int, number: int, cut: Cut) -> m.Curve:
        return views.curve(self._database, experiment, number, cut)
