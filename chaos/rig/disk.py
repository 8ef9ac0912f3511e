"""A small disk that can be made full."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAMES = 1_000_000


class Disk:
    def __init__(self, path: Path, size: int) -> None:
        self.path, self._size = path, size
        self.is_full = self._takes_names = False
        path.mkdir()
        self._mount("-t", "tmpfs", "-o", f"size={size},nr_inodes={_NAMES},mode=700", "tmpfs")

    @contextmanager
    def full(self, of_names_too: bool) -> Iterator[None]:
        """Shrinking it first spares writing gigabytes. A file then takes what is left.

        A tmpfs needs no room for an empty file or a directory, where a real disk may.
        """
        found = os.statvfs(self.path)
        used = (found.f_blocks - found.f_bfree) * found.f_frsize
        names = found.f_files - found.f_ffree + 256 if of_names_too else _NAMES
        self._mount("-o", f"remount,size={min(used + (48 << 20), self._size)},nr_inodes={names}")
        self._takes_names = of_names_too
        self.is_full = True
        try:
            self.top_up()
            yield
        finally:
            self._mount("-o", f"remount,size={self._size},nr_inodes={_NAMES}")
            for ballast in self.path.glob("ballast*"):
                ballast.unlink()
            self.is_full = False

    def top_up(self) -> None:
        """Take the room that others have freed."""
        with open(self.path / "ballast", "ab", buffering=0) as ballast, suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))
        with suppress(OSError):
            while self._takes_names:
                (self.path / f"ballast-{os.urandom(8).hex()}").touch()

    def remove(self) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def _mount(self, *arguments: str) -> None:
        # Or it would repeat the mount's `uid=`, which means nothing in a user namespace.
        subprocess.run(["mount", "--options-mode=ignore", *arguments, self.path], check=True)
