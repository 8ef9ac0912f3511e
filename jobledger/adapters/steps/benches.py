"""A step's own directory, which holds its layout: where it lies, and how it gets there and back."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from jobledger.adapters.executors.batch.mirror import Mirror
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.executors.contract import Adopting, Executor, Workplace
from jobledger.adapters.executors.kubernetes import files, settings
from jobledger.adapters.executors.kubernetes.steps import BENCH
from jobledger.adapters.executors.local.scratch import Scratch
from jobledger.adapters.storage.server import Unwanted
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline.preflight import KUBERNETES
from jobledger.domain.site.state import Site

if TYPE_CHECKING:
    from jobledger.adapters.executors.batch.cluster import Cluster

T = TypeVar("T")
#: The file that is written last, and that a worker which adopts the step goes by.
RECORD = "record"

logger = logging.getLogger("jobledger.worker")


class Bench:
    """One that the worker and the job both see."""

    def __init__(self, here: str, there: str | None = None) -> None:
        self._scratch = Scratch(here)
        #: Where the worker fills it, and where the job finds it.
        self.here, self.there = here, there or here

    def make(self) -> None:
        self._scratch.make()

    def send(self) -> None:
        """It is full."""

    def fetch(self, names: Sequence[str]) -> str:
        """A directory on this machine that has these, as the job left them."""
        return self.here

    def remove(self, was_sent: bool) -> None:
        self._scratch.remove()


class _OnStorage(Bench):
    def make(self) -> None:
        files.make_root(os.path.dirname(self.here))
        super().make()

    def send(self) -> None:
        files.open_to_all(f"{self.here}/ml")
        os.chmod(self.here, 0o711)


class _InSpool(Bench):
    def remove(self, was_sent: bool) -> None:
        """The next worker may need it. It is swept with its job's, once the ledger has its end."""
        if not was_sent:
            super().remove(was_sent)


class _OverSsh(Bench):
    def __init__(
        self, cluster: "Cluster", here: str, there: str, is_wanted: Callable[[], bool]
    ) -> None:
        super().__init__(here, there)
        self._cluster, self._is_wanted, self._name = cluster, is_wanted, os.path.basename(here)
        self._mirror = Mirror(cluster.spool, cluster.workplace.directory)

    def send(self) -> None:
        spool, (under, token) = self._cluster.spool, os.path.split(self.there)
        sources = {f"{token}/{name}": f"{self.here}/{name}" for name in ("ml", RECORD)}

        def put() -> None:
            spool.shell.script('rm -rf -- "$1"', self.there)
            spool.shell.put(under, sources)

        _patiently(self._cluster, put, self._is_wanted)
        self._scratch.remove()

    def fetch(self, names: Sequence[str]) -> str:
        def copy() -> str:
            return self._mirror.fetch_matching(self._name, self.there, names, whole=True)

        return _patiently(self._cluster, copy, self._is_wanted)

    def remove(self, was_sent: bool) -> None:
        super().remove(was_sent)
        Scratch(self._mirror.copies(self._name)).remove()


def choose(
    remote: Executor | None,
    workplace: Workplace,
    site: Site,
    token: str,
    is_wanted: Callable[[], bool],
) -> Bench:
    """`remote` is the executor, unless jobs run on this machine."""
    own = f"{workplace.directory}/{token}{BENCH}"
    if remote is None:
        return Bench(own)
    if site.executor == KUBERNETES:
        if root := files.storage_root(settings.read(site.description.options)):
            return _OnStorage(f"{root}/{token}{BENCH}")
        raise BadInput(
            "a pod cannot get its files: give the site the options storage and storage_path"
        )
    if site.executor in ("slurm", "pbs"):
        cluster: Cluster = remote.cluster  # type: ignore[attr-defined]
        there = _patiently(cluster, lambda: cluster.spool, is_wanted).bench(token)
        return (
            _OverSsh(cluster, own, there, is_wanted) if cluster.shell.is_remote else _InSpool(there)
        )
    if not os.path.isdir(under := shared_scratch(site)):
        raise BadInput(
            "it needs a directory that the worker shares with it: give the site --scratch"
        )
    return (_InSpool if isinstance(remote, Adopting) else Bench)(f"{under}/{token}{BENCH}")


def shared_scratch(site: Site) -> str:
    shared = (each.path for each in site.description.directories if each.type == "sharedScratch")
    return next(shared, "")


def _patiently(cluster: "Cluster", work: Callable[[], T], is_wanted: Callable[[], bool]) -> T:
    """A login node's outage fails no job."""
    while is_wanted():
        try:
            return work()
        except Outage as outage:
            logger.warning("cannot move a step's files: %s; trying again", outage)
        again_at = time.monotonic() + cluster.settings.poll
        while is_wanted() and time.monotonic() < again_at:
            time.sleep(0.1)
    raise Unwanted("it was stopped while the cluster could not be reached")
