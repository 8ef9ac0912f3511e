"""Runs each attempt as a job of a batch scheduler, or as an element of one."""

from contextlib import suppress

from jobledger.adapters.executors.batch.cluster import Cluster, MakeScheduler
from jobledger.adapters.executors.batch.driven import DrivenExecutor
from jobledger.adapters.executors.batch.driver import Driver
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.executors.contract import Workplace


class BatchExecutor(DrivenExecutor):
    def __init__(self, workplace: Workplace, make_scheduler: MakeScheduler) -> None:
        self.cluster = Cluster(workplace, make_scheduler)
        try:
            # A directory that cannot be used stops the worker before it claims anything.
            with suppress(Outage):
                _ = self.cluster.spool
        except BaseException:
            self.cluster.close()
            raise
        super().__init__(workplace, Driver(self.cluster))
