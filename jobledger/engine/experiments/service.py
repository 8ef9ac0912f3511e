"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Cut
from jobledger.domain.experiment import decisions as experiment_decisions
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial import decisions
from jobledger.domain.trial.state import OPEN, Trial
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.experiments import messages as m
from jobledger.engine.experiments import trials, views
from jobledger.projections import experiments
from jobledger.store.database import Database

if TYPE_CHECKING:
    from jobledger.engine.experiments.driver import Driver
    from jobledger.engine.submit import Submitter


class ExperimentsService:
    def __init__(self, database: Database, submitter: Callable[[], "Submitter"]) -> None:
        self._database, self._submitter = database, submitter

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
        return experiments.standing(self._database, number)[0]

    def ask(self, experiment: int) -> Trial | None:
        for trial in self.driver.step(experiment, asked=1):
            return trial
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
        def use_case(changes: Changes) -> tuple[Trial, bool]:
            trial = trials.trial(changes, f"{telling.experiment}.{telling.number}")
            plan, now = trials.experiment(changes, trial.experiment).plan, changes.now
            if trial.job is not None:
                raise Refused(f"trial {trial.id} is run by job {trial.job}, which alone reports")
            if trial.state != "active":
                return trial, False
            if not 0 <= telling.first_step <= trial.steps:
                raise BadInput(
                    f"trial {trial.id} has {trial.steps} steps, not {telling.first_step}"
                )
            steps = telling.steps[trial.steps - telling.first_step :]
            trial = trials.report(changes, trial, None, steps, telling.final, not telling.ending)
            reason = telling.reason or "the program that asked for it said so"
            if telling.ending == "done":
                trial = trials.record(changes, trial, decisions.conclude(trial, plan, None, now))
            elif telling.ending is not None:
                end = decisions.fail if telling.ending == "failed" else decisions.stop_early
                trial = trials.record(changes, trial, end(trial, reason, now))
            may_be_last = plan.max_duration or plan.target is not None or plan.max_trials
            return trial, trial.state not in OPEN and bool(may_be_last)

        if not self._database.is_set_up:
            raise experiments.missing(telling.experiment)
        trial, may_be_last = decide(self._database, command_id("trial"), use_case)
        if may_be_last:
            self.driver.step(trial.experiment, None)
        return trial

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
