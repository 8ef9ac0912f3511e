"""The entry point, which needs the extra only once a worker uses it."""

from jobledger.adapters.executors.contract import Executor, Workplace
from jobledger.domain.errors import Refused


class Kubernetes:
    #: Its jobs use the site's CPUs and memory, and none of the worker's machine.
    is_remote = True

    def __call__(self, workplace: Workplace) -> Executor:
        try:
            from jobledger.adapters.executors.kubernetes.executor import KubernetesExecutor
        except ModuleNotFoundError as missing:
            raise Refused(
                f"a Kubernetes site's worker needs {missing.name}: pip install '.[kubernetes]'"
            ) from None
        return KubernetesExecutor(workplace)


EXECUTOR = Kubernetes()
