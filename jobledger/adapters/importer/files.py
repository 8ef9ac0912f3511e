"""Finding and opening the files to import."""

import gzip
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from jobledger.domain.errors import BadInput

STDIN = "-"


def expand(paths: Sequence[str]) -> list[str]:
    """A folder stands for the files in and below it, by name. Hidden ones are left out."""
    found = []
    for path in paths:
        if path != STDIN and not os.path.exists(path):
            raise BadInput(f"{path}: there is no such file or folder")
        if path == STDIN or not os.path.isdir(path):
            found.append(path)
            continue
        inside = []
        for folder, folders, names in os.walk(path, onerror=_refuse):
            folders[:] = [name for name in folders if not name.startswith(".")]
            inside += [os.path.join(folder, name) for name in names if not name.startswith(".")]
        if not inside:
            raise BadInput(f"{path}: the folder has no files")
        found += sorted(filter(os.path.isfile, inside))
    return found


def total_size(paths: Sequence[str]) -> int | None:
    return sum(map(os.path.getsize, paths)) if all(map(os.path.isfile, paths)) else None


class Counted(io.RawIOBase):
    """Counts the bytes that are read through it."""

    def __init__(self, raw: Any) -> None:
        self._raw, self.count = raw, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._raw.readinto(buffer)
        self.count += size
        return size


@contextmanager
def opened(path: str) -> Iterator[tuple[IO[bytes], Counted]]:
    """The file's content, decompressed if it is gzipped."""
    with _open(path) as raw:
        counted = Counted(raw)
        file: Any = io.BufferedReader(counted, 1 << 18)
        if file.peek(2)[:2] == b"\x1f\x8b":
            file = io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 18)
        yield file, counted


def _open(path: str) -> IO[bytes]:
    try:
        return open(os.dup(sys.stdin.fileno()) if path == STDIN else path, "rb", buffering=0)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _refuse(error: OSError) -> None:
    raise BadInput(f"{error.filename}: {error.strerror}")
