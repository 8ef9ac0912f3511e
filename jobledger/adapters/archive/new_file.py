"""Writing a private file that is either whole or not there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def new_file(path: str, overwrite: bool = False) -> Iterator[IO[bytes]]:
    """Its mode is 0600. Raises FileExistsError before it begins, or if another gets there first."""
    # Replacing a device, a pipe or a link to one would break it for everyone.
    if os.path.lexists(path) and not (overwrite and os.path.isfile(path)):
        raise FileExistsError(path)
    path = os.path.realpath(path)
    directory, name = os.path.split(path)
    try:
        descriptor, partial = tempfile.mkstemp(".partial", f"{name[:100]}.", directory)
    except OSError as error:
        raise OSError(error.errno, error.strerror, directory) from None
    try:
        with open(descriptor, "wb", 1 << 20) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if overwrite:
            os.replace(partial, path)
        else:
            _publish(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
    entry = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(entry)
    finally:
        os.close(entry)


def _publish(partial: str, path: str) -> None:
    try:
        os.link(partial, path)
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        # Removable disks and mounted buckets have no hard links.
        os.rename(partial, path)
