"""Runs each attempt as a SageMaker job, or makes a model or a package for it."""

from jobledger.adapters.executors.batch.driven import DrivenExecutor
from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.sagemaker.driver import Driver


class SageMakerExecutor(DrivenExecutor):
    def __init__(self, workplace: Workplace) -> None:
        super().__init__(workplace, Driver(workplace))
