"""The entry point, which needs the extra only once a worker uses it."""

from jobledger.adapters.executors.contract import Executor, Workplace
from jobledger.domain.errors import Refused


class SageMaker:
    #: Its jobs use none of the worker's machine, and go on when their worker has gone.
    is_remote = hands_over = True

    def __call__(self, workplace: Workplace) -> Executor:
        try:
            from jobledger.adapters.executors.sagemaker.executor import SageMakerExecutor
        except ModuleNotFoundError as missing:
            raise Refused(
                f"a SageMaker site's worker needs {missing.name}: pip install '.[sagemaker]'"
            ) from None
        return SageMakerExecutor(workplace)


EXECUTOR = SageMaker()
