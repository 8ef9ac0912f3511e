"""PBS Pro, OpenPBS and Torque."""

from jobledger.adapters.executors.batch.pbs.client import Pbs
from jobledger.adapters.executors.batch.plugin import Batch

EXECUTOR = Batch(Pbs)
