"""A pipeline's step as a pod, which gets SageMaker's layout from the site's storage."""

from msgspec.structs import replace

from jobledger.adapters.executors.kubernetes.files import ROOT
from jobledger.adapters.executors.kubernetes.mounts import Mounts
from jobledger.adapters.executors.kubernetes.settings import Settings
from jobledger.engine.messages import Order

#: Follows an attempt's token, in the name of the directory that has its step's files.
BENCH = ".step"


class StepOrder(Order, frozen=True, gc=False):
    """Only a worker makes one, so no job can ask for another's directory."""

    #: By their paths in the container: places in the step's directory.
    mounts: dict[str, str] = {}
    #: For the image's own entry point, if the job has no command.
    arguments: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    #: Where the worker wants a copy of its output, to find metrics in.
    log: str | None = None

    def mount(self, mounts: Mounts, settings: Settings, token: str) -> None:
        assert settings.storage is not None, "its files are there"
        for inside, place in self.mounts.items():
            volume = replace(settings.storage, mount=inside)
            mounts.add_volume(volume, subPath=f"{ROOT}/{token}{BENCH}/{place}")
        # A runtime's own 64 MiB are too few for PyTorch's data loaders.
        mounts.mount("/dev/shm", {"emptyDir": {"medium": "Memory"}})
