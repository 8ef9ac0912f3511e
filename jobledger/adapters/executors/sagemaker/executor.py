"""Runs each attempt as a SageMaker job, or makes a model or a package for it."""

from jobledger.adapters.executors.batch.executor import BatchExecutor
from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.sagemaker.driver import Driver


class SageMakerExecutor(BatchExecutor):
    """It counts room and hands over as a batch executor does, with a driver of its own."""

    def __init__(self, workplace: Workplace) -> None:
        self._ledger, self._free = workplace.ledger, workplace.capacity
        self._queued, self._returned, self._held = {}, {}, {}
        self._is_handed_over = False
        self.cluster = self._driver = Driver(workplace)  # type: ignore[assignment]
        self._driver.thread.start()
