"""Jobledger, the system of record for batch jobs.

Names load on first use, so that `jobledger --help` pays for none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobledger.adapters.client.asked_trial import AskedTrial as AskedTrial
    from jobledger.adapters.client.experiment import Experiment as Experiment
    from jobledger.adapters.client.experiment_views import CurveInfo as CurveInfo
    from jobledger.adapters.client.experiment_views import ExperimentInfo as ExperimentInfo
    from jobledger.adapters.client.experiment_views import TrialInfo as TrialInfo
    from jobledger.adapters.client.jobspec import JobSpec as JobSpec
    from jobledger.adapters.client.views import EventInfo as EventInfo
    from jobledger.adapters.client.views import JobInfo as JobInfo
    from jobledger.adapters.client.views import Receipt as Receipt
    from jobledger.adapters.formats.reading import read_file as read_file
    from jobledger.bootstrap import Ledger as Ledger
    from jobledger.domain.errors import BadInput as BadInput
    from jobledger.domain.errors import JobledgerError as JobledgerError
    from jobledger.domain.errors import NotFound as NotFound
    from jobledger.domain.errors import Refused as Refused
    from jobledger.domain.errors import Removed as Removed
    from jobledger.domain.errors import Unreachable as Unreachable
    from jobledger.domain.job.events import Cause as Cause
    from jobledger.domain.job.state import State as State

_NAMES = {
    "adapters.client.asked_trial": ["AskedTrial"],
    "adapters.client.experiment": ["Experiment"],
    "adapters.client.experiment_views": ["CurveInfo", "ExperimentInfo", "TrialInfo"],
    "adapters.client.jobspec": ["JobSpec"],
    "adapters.client.views": ["EventInfo", "JobInfo", "Receipt"],
    "adapters.formats.reading": ["read_file"],
    "bootstrap": ["Ledger"],
    "domain.errors": [
        "BadInput",
        "JobledgerError",
        "NotFound",
        "Refused",
        "Removed",
        "Unreachable",
    ],
    "domain.job.events": ["Cause"],
    "domain.job.state": ["State"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'jobledger' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"jobledger.{_HOMES[name]}"), name)
        return value
