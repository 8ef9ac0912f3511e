"""Only its owner steers an experiment, or sees what is private in its plan."""

from msgspec.structs import replace

from jobledger.domain.errors import Forbidden
from jobledger.domain.event import Cut
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import Trial
from jobledger.engine.access import privacy
from jobledger.engine.access.rules.submitting import SubmittingRules
from jobledger.engine.experiments import messages as x


class ExperimentRules(SubmittingRules):
    def experiments_start(self, launch: x.Launch) -> Experiment:
        self._vet([launch.plan.trial] if launch.plan.trial else [], [launch.files])
        launch = replace(launch, context=self._context(launch.context))
        return self._engine.experiments.start(launch)

    def experiments_steer(self, steering: x.Steering) -> Experiment:
        self._own_experiment(steering.experiment)
        return self._engine.experiments.steer(replace(steering, user=self._name))

    def experiments_ask(self, experiment: int) -> Trial | None:
        self._own_experiment(experiment)
        return self._engine.experiments.ask(experiment)

    def experiments_tell(self, telling: x.Telling) -> Trial:
        self._own_experiment(telling.experiment)
        return self._engine.experiments.tell(telling)

    def experiments_trial(self, experiment: int, number: int, cut: Cut) -> x.Shown:
        found = self._engine.experiments.trial(experiment, number, cut)
        if self._role == "worker" and not self._holds(self._job(found.trial.job or "0")):
            raise Forbidden(f"this token's workers do not run trial {found.trial.id}")
        return found

    def experiments_get(self, experiment: int) -> Experiment:
        return self._experiment(self._engine.experiments.get(experiment))

    def experiments_overview(self, experiment: int, cut: Cut) -> x.Overview:
        return self._overview(self._engine.experiments.overview(experiment, cut))

    def experiments_overviews(self, cut: Cut) -> list[x.Overview]:
        return list(map(self._overview, self._engine.experiments.overviews(cut)))

    def _experiment(self, it: Experiment) -> Experiment:
        if self._is_operator or it.owner == self._name:
            return it
        return replace(it, plan=privacy.plan(it.plan), sandbox=None, digest=None)

    def _overview(self, it: x.Overview) -> x.Overview:
        return replace(it, experiment=self._experiment(it.experiment))
