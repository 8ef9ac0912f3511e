"""Unpacking on a worker, within the limits. What a refusal leaves goes with the job's directory."""

import gzip
import lzma
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from jobledger.domain import unpacking as limits
from jobledger.domain.errors import Refused
from jobledger.domain.quantities import format_size
from jobledger.engine.access.archives import Member

_PIECE = 1 << 20
_DAMAGED = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)


class UnfitError(Refused):
    """The fault is in the file, so another attempt would meet it again."""


def unpack(archive: IO[bytes], into: str, name: str) -> None:
    """A tar, compressed or not. A member that is too large is refused before any of it is read."""
    packed, size = os.fstat(archive.fileno()).st_size, 0
    with _whole(name, "tar archive"), tarfile.open(fileobj=archive, tarinfo=Member) as tar:
        for count, member in enumerate(iter(tar.next, None), 1):
            if count > limits.MOST_MEMBERS:
                raise UnfitError(
                    f"{name} holds over {limits.MOST_MEMBERS:,} files and directories: "
                    "pack fewer, larger ones"
                )
            # The offset counts headers too, and the sizes count a sparse file's holes.
            _check_size(max(size := size + member.size, tar.offset), packed, name)
            _write(tar, member, into, name)
            tar.members.clear()  # type: ignore[attr-defined]
        # A compressed file's checksum is at its very end.
        _read_rest(tar.fileobj, tar.offset, packed, name)  # type: ignore[arg-type]


def check_gzip(path: str, name: str) -> None:
    """For a file that the job itself will read."""
    with _whole(name, "gzip file"), gzip.open(path) as file:
        _read_rest(file, 0, os.path.getsize(path), name)


@contextmanager
def _whole(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        # For a file of no known kind, `tarfile` lists what each of its readers said.
        said = str(error).partition(":\n")[0]
        raise UnfitError(f"{name} is not a whole {kind} ({said}): pack it again") from None


def _check_size(size: int, packed: int, name: str) -> None:
    if size > limits.most_bytes(packed, limits.SMALL):
        raise UnfitError(
            f"{name} unpacks to over {format_size(limits.SMALL)} and over {limits.MOST_RATIO} "
            "times its size: if that is meant, store it uncompressed"
        )


def _read_rest(file: IO[bytes] | gzip.GzipFile, size: int, packed: int, name: str) -> None:
    while piece := file.read(_PIECE):
        _check_size(size := size + len(piece), packed, name)


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, into: str, name: str) -> None:
    """Debian 12's Python has no extraction filters, and a job's input needs no links or owners."""
    target = os.path.normpath(os.path.join(into, member.name))
    if not f"{target}/".startswith(f"{into}/") or not (member.isfile() or member.isdir()):
        raise UnfitError(f"in {name}, {member.name!r} is not a file or directory inside it")
    os.makedirs(target if member.isdir() else os.path.dirname(target), exist_ok=True)
    if content := tar.extractfile(member):
        with open(target, "wb") as file:
            shutil.copyfileobj(content, file)
        os.chmod(target, 0o755 if member.mode & 0o100 else 0o644)
