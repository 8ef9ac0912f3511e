"""Storage in a directory that the worker can see."""

import os
import stat
from contextlib import suppress

from jobledger.adapters.storage.server import Progress, check_inside, partial_name
from jobledger.domain.errors import Refused
from jobledger.domain.site import locations

_PIECE = 1 << 20


def connect(url: str, progress: Progress) -> "Directory":
    if (path := locations.local_path(url)) is None:
        raise Refused("a file URL names no host, and an absolute path: write file:///PATH")
    return Directory(os.path.realpath(path), progress)


class Directory:
    def __init__(self, root: str, progress: Progress) -> None:
        self._root, self._progress = root, progress

    def fetch(self, lfn: str, target: str) -> None:
        source = self._resolve(lfn)
        if not stat.S_ISREG(os.stat(source).st_mode):
            raise Refused("it is not a regular file")
        self._copy(source, target)

    def create(self, lfn: str, source: str) -> None:
        """Of jobs that race for one name, one stores its whole file and the others nothing."""
        if os.path.lexists(target := self._entry(lfn)):
            raise FileExistsError
        directory = os.path.dirname(target)
        with suppress(FileExistsError):  # A file is in the way, and the copy will say so.
            os.makedirs(directory, exist_ok=True)
        partial = os.path.join(directory, partial_name())
        try:
            self._copy(source, partial)
            try:
                os.link(partial, target)
            except OSError:
                if os.path.lexists(target):
                    raise FileExistsError from None
                os.rename(partial, target)  # This file system has no hard links.
        finally:
            with suppress(OSError):
                os.unlink(partial)

    def remove(self, lfn: str) -> None:
        os.unlink(self._entry(lfn))

    def close(self) -> None:
        """It holds nothing open."""

    def _resolve(self, lfn: str) -> str:
        path = os.path.realpath(self._root + lfn)
        check_inside(path, self._root)
        return path

    def _entry(self, lfn: str) -> str:
        """The name itself, even if it is a link."""
        directory, name = os.path.split(lfn)
        return os.path.join(self._resolve(directory), name)

    def _copy(self, source: str, target: str) -> None:
        with open(source, "rb") as reader, open(target, "wb") as writer:
            os.fchmod(writer.fileno(), os.fstat(reader.fileno()).st_mode & 0o777)
            while piece := reader.read(_PIECE):
                writer.write(piece)
                self._progress.made()
