"""Every projection that keeps whole states, for whatever checks or rebuilds them all."""

from typing import Any

from jobledger.projections.documents import Table
from jobledger.projections.experiments import EXPERIMENTS, TRIALS
from jobledger.projections.pipelines import MODELS, RUNS, STEPS

TABLES: tuple[Table[Any], ...] = EXPERIMENTS, TRIALS, RUNS, STEPS, MODELS
