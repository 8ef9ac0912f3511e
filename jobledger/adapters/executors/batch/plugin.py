"""What a dialect registers under `jobledger.executors`."""

from collections.abc import Callable

from jobledger.adapters.executors.batch.scheduler import Scheduler
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Shell
from jobledger.adapters.executors.contract import Executor, Workplace


class Batch:
    #: Its jobs use the site's CPUs and memory, and go on when their worker has gone.
    is_remote = hands_over = True

    def __init__(self, scheduler: Callable[[Shell, Settings], Scheduler]) -> None:
        self.scheduler = scheduler

    def __call__(self, workplace: Workplace) -> Executor:
        from jobledger.adapters.executors.batch.executor import BatchExecutor

        return BatchExecutor(workplace, self.scheduler)
