"""How a job's files reach its pods: through the site's storage, or in a Secret if they are few."""

import io
import os
import shutil
import tarfile
from collections.abc import Callable

from jobledger.adapters.executors.kubernetes.mounts import Mounts
from jobledger.adapters.executors.kubernetes.settings import WORK, Settings
from jobledger.adapters.executors.local import staging
from jobledger.adapters.storage import moves
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import File
from jobledger.domain.quantities import format_size
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

#: A Secret holds 1 MiB, and the job's private variables go in the same one.
_MOST_PACKED = 900 << 10
_REMEDY = "give the site the options storage and storage_path"
ROOT = "jobledger"


def storage_root(settings: Settings) -> str | None:
    """Where the worker sees the attempts' directories."""
    return settings.storage_path and f"{settings.storage_path}/{ROOT}"


def make_root(root: str) -> None:
    if not os.path.isdir(path := os.path.dirname(root)):
        raise Refused(f"the site's storage_path {path} is not a directory on this machine")
    # Pods run as any user, so the files are open to all who know the directory's name.
    os.makedirs(root, 0o711, exist_ok=True)


class Files:
    """One attempt's directory, which all its replicas start in."""

    def __init__(self, order: Order, site: Site, settings: Settings, token: str, own: str) -> None:
        self._order, self._site, self._settings, self._token = order, site, settings, token
        spec = order.spec
        self.has_products = bool(spec.outputs or spec.output_data)
        self.is_needed = self.has_products or staging.starts_afresh(spec)
        self.is_on_storage = self.is_needed and bool(settings.storage)
        self.directory = f"{storage_root(settings) or own}/{token}"
        self.inputs: tuple[File, ...] = ()
        self._archive: bytes | None = None
        if self.has_products and not settings.storage:
            raise Refused(f"its outputs cannot be fetched from a pod: {_REMEDY}")
        if spec.output_data:
            moves.check_can_store(site)

    def stage(self, port: Port, is_wanted: Callable[[], bool]) -> None:
        self.remove()
        if root := storage_root(self._settings):
            make_root(root)
        os.mkdir(self.directory, 0o700)
        self.inputs = staging.fill(port, self._order, self._site, self.directory, is_wanted)
        if root:
            open_to_all(self.directory)
        elif os.listdir(self.directory):
            self._archive = _packed(self.directory)

    def mount(self, mounts: Mounts) -> None:
        if self._settings.storage:
            mounts.add_volume(self._settings.storage, subPath=f"{ROOT}/{self._token}")
            return
        mounts.mount(WORK, {"emptyDir": {}})
        if self._archive:
            mounts.add_archive(self._archive)

    def remove(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)


def open_to_all(directory: str) -> None:
    for parent, _, names in os.walk(directory):
        os.chmod(parent, 0o777)
        for path in (os.path.join(parent, name) for name in names):
            os.chmod(path, 0o777 if os.access(path, os.X_OK) else 0o666)


def _packed(directory: str) -> bytes:
    archive = io.BytesIO()

    def checked(member: tarfile.TarInfo) -> tarfile.TarInfo:
        if archive.tell() > _MOST_PACKED or member.size > 100 * _MOST_PACKED:
            raise _too_large()
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(fileobj=archive, mode="w:gz", format=tarfile.GNU_FORMAT) as tar:
        # The directory itself is left out: a user who is not root could not set its mode.
        for name in sorted(os.listdir(directory)):
            tar.add(os.path.join(directory, name), name, filter=checked)
    if archive.tell() > _MOST_PACKED:
        raise _too_large()
    return archive.getvalue()


def _too_large() -> Refused:
    return Refused(f"its input files pack to more than {format_size(_MOST_PACKED)}: {_REMEDY}")
