"""Tuners. What one proposes is a pure function of the experiment, the number and the history."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from msgspec import Raw

from jobledger.domain.errors import Refused
from jobledger.domain.experiment import space, tuning
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments.tuners import listed

__all__ = ["Tuner", "check", "make"]

_LIBRARIES = {"tpe": ("optuna",), "cmaes": ("optuna", "cmaes")}


class Tuner(Protocol):
    needs_history: bool

    def propose(self, number: int, history: Sequence[Trial]) -> Raw | None:
        """A trial's parameters, or None if every point has been tried.

        `history` is every trial so far, in order of number. It may be empty if it is not needed.
        """


def check(plan: Plan) -> None:
    """Raises `BadInput` for what its tuner cannot follow, and `Refused` for a missing extra."""
    tuning.check(plan)
    _check_installed(plan.tuner.name)


def make(experiment: Experiment) -> Tuner:
    plan = experiment.plan
    _check_installed(plan.tuner.name)
    match plan.tuner.name:
        case "batch":
            return listed.batch(experiment)
        case "grid":
            return listed.grid(experiment, space.load(plan.search_space))
        case "random":
            return listed.random(experiment, space.load(plan.search_space))
        case "tpe":
            from jobledger.engine.experiments.tuners.tpe import Tpe

            return Tpe(experiment)
        case "cmaes":
            from jobledger.engine.experiments.tuners.cma_es import CmaEs

            return CmaEs(experiment)


def _check_installed(tuner: str) -> None:
    for library in _LIBRARIES.get(tuner, ()):
        if find_spec(library) is None:
            raise Refused(
                f"the {tuner} tuner needs {library}: pip install '.[tuners]' in a clone, "
                "or use the random tuner"
            )
