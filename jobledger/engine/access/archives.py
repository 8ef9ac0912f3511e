"""A sandbox that a token sends must be one that every worker can unpack."""

import posixpath
import tarfile
from typing import IO, Any, Self

from jobledger.domain.errors import BadInput
from jobledger.domain.unpacking import MOST_SANDBOX_FILES, SANDBOX_TOO_MANY

_LONGEST_NAME, _LONGEST_PATH = 255, 2000
_REMEDY = "make it with `tar --dereference --hard-dereference -cf`, and do not compress it"


class Member(tarfile.TarInfo):
    #: With room for the extended attributes that a Mac's tar keeps.
    LARGEST_HEADER = 1 << 20

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        """`tarfile` would take a damaged header for the end."""
        try:
            return super().fromtarfile(tar)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError):  # type: ignore[attr-defined]
            raise tarfile.ReadError("part of it is damaged") from None

    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        """`tarfile` has this for subclasses. It would read a header whole, whatever its size."""
        if self.size < 0 or (self.size > self.LARGEST_HEADER and not self.isfile()):
            raise tarfile.ReadError("a header is too large")
        return super()._proc_member(tar)  # type: ignore[misc]


class _OfSandbox(Member):
    #: The server holds them all as it checks.
    LARGEST_HEADER = 1 << 14


def check(archive: IO[bytes]) -> None:
    """A compressed or sparse one could fill a worker's disk, whatever the limit on its size."""
    try:
        with tarfile.open(fileobj=archive, mode="r:", tarinfo=_OfSandbox) as tar:
            _check_members(tar)
            archive.seek(tar.offset)
        # `tarfile` takes a blank header for the end.
        if any(piece.strip(b"\0") for piece in iter(lambda: archive.read(1 << 20), b"")):
            raise tarfile.ReadError("part of it is damaged")
    except BadInput:
        raise
    except (tarfile.TarError, ValueError, OverflowError, IndexError, RecursionError) as error:
        raise BadInput(f"the sandbox is not a plain tar ({error}): {_REMEDY}") from None
    archive.seek(0)


def _check_members(tar: tarfile.TarFile) -> None:
    is_directory = {"": True}
    for count, member in enumerate(tar):
        name, said = posixpath.normpath(member.name), f"the sandbox's {member.name[:200]!r}"
        parts = [] if name == "." else name.split("/")
        if count >= MOST_SANDBOX_FILES or len(is_directory) > 2 * MOST_SANDBOX_FILES:
            raise BadInput(SANDBOX_TOO_MANY)
        if member.issparse() or member.size < 0 or not (member.isfile() or member.isdir()):
            raise BadInput(f"{said} is not a plain file or a directory: {_REMEDY}")
        if parts[:1] in ([""], [".."]):
            raise BadInput(f"{said} lies outside it: use relative names, with no ..")
        sizes = [len(part.encode(errors="surrogateescape")) for part in parts]
        if "\0" in name or max(sizes, default=0) > _LONGEST_NAME or sum(sizes) > _LONGEST_PATH:
            raise BadInput(f"{said} has a name that no file can have: shorten it")
        for depth in range(len(parts) + 1):
            wanted = depth < len(parts) or member.isdir()
            if is_directory.setdefault("/".join(parts[:depth]), wanted) != wanted:
                raise BadInput(f"{said} needs one name to be both a file and a directory")
