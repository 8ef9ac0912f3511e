"""The part of the Python API that starts and finds experiments."""

import os
import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from jobledger.adapters.client.connection import Id, experiment_number
from jobledger.adapters.client.running import Running
from jobledger.adapters.client.times import Past

if TYPE_CHECKING:
    from jobledger.adapters.client.experiment import Experiment
    from jobledger.adapters.client.experiment_views import ExperimentInfo
    from jobledger.adapters.client.jobspec import JobSpec
    from jobledger.domain.experiment import state


class Fields(TypedDict, total=False):
    """Those of a native experiment file."""

    search_space: Mapping[str, Any] | str | os.PathLike[str]
    trial: "JobSpec | None"
    name: str | None
    tuner: str | Mapping[str, Any]
    seed: int | None
    goal: str
    metric: str
    target: float | None
    concurrency: int | None
    max_trials: int | None
    max_duration: str | float | timedelta | None
    early_stop: str | Mapping[str, Any] | None


class Experimenting(Running):
    def start_experiment(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        site: str | None = None,
        key: str | None = None,
        **fields: Unpack[Fields],
    ) -> "Experiment":
        """From a file, from fields, or from a file with some of its fields replaced.

        With a `trial`, each trial is such a job. With none, a program asks for trials.
        A repeat with the same `key` gives the same experiment.
        """
        from jobledger.adapters.client import launching

        for name in fields.keys() - Fields.__optional_keys__:
            raise TypeError(f"an experiment has no field {name!r}: it has {_NAMES}")
        if file is None:
            plan = launching.from_fields(site, fields)
        elif isinstance(file, Mapping):
            raise TypeError("give a search space by name, as in search_space={...}")
        else:
            plan, remarks = launching.from_file(self.port, file, site, fields)
            for remark in remarks if plan.trial else ():
                warnings.warn(remark, stacklevel=2)
        return self._handle(launching.launch(self.port, plan, key, with_import_path=True))

    def experiment(self, id: Id) -> "Experiment":
        return self._handle(self.port.experiments.get(experiment_number(id)))

    def experiments(self, **past: Unpack[Past]) -> list["ExperimentInfo"]:
        """All of them, oldest first."""
        from jobledger.adapters.client.experiment_views import ExperimentInfo

        return [ExperimentInfo.of(it) for it in self.port.experiments.overviews(self.cut(**past))]

    def _handle(self, stored: "state.Experiment") -> "Experiment":
        from jobledger.adapters.client.experiment import Experiment

        return Experiment(self, stored)


_NAMES = ", ".join(Fields.__annotations__)
