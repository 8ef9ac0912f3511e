"""Finding and opening the files to import."""

import gzip
import hashlib
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from jobledger.domain.errors import BadInput
from jobledger.domain.unpacking import MOST_RATIO, SMALL_HISTORY, most_bytes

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
    """Counts and hashes the bytes that are read through it."""

    def __init__(self, raw: Any) -> None:
        self._raw, self.count, self.hasher = raw, 0, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._raw.readinto(buffer)
        self.count += size
        self.hasher.update(buffer[:size])
        return size


class _Unpacked(Counted):
    """A small file must not stand for gigabytes."""

    def __init__(self, file: IO[bytes], packed: Counted, path: str) -> None:
        super().__init__(gzip.GzipFile(fileobj=file))
        self._packed, self._path = packed, path

    def readinto(self, buffer: Any) -> int:
        if self.count > most_bytes(self._packed.count, SMALL_HISTORY):
            raise BadInput(
                f"{self._path}: it unpacks to over {MOST_RATIO} times its size, which no log "
                "does: if it is one, unpack it with gunzip first"
            )
        return super().readinto(buffer)


@contextmanager
def opened(path: str) -> Iterator[tuple[IO[bytes], Counted, Callable[[], str]]]:
    """The file's content, decompressed if it is gzipped, and the digest of as much as was read."""
    with _open(path) as raw:
        content = counted = Counted(raw)
        file: Any = io.BufferedReader(counted, 1 << 16)
        if file.peek(2)[:2] == b"\x1f\x8b":
            file = io.BufferedReader(content := _Unpacked(file, counted, path), 1 << 18)
        yield file, counted, content.hasher.hexdigest


def _open(path: str) -> IO[bytes]:
    try:
        return open(os.dup(sys.stdin.fileno()) if path == STDIN else path, "rb", buffering=0)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _refuse(error: OSError) -> None:
    raise BadInput(f"{error.filename}: {error.strerror}")
