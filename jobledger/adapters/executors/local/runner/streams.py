"""A runner's standard streams, which its jobs inherit."""

import os
import stat

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.invocation import Invocation

_WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND


class Streams:
    """Most short jobs print nothing, so a pair of files serves until one does."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.generation = 0
        self._redirected = False
        self._open()

    def unredirected(self) -> list[int]:
        """Those of stdout and stderr that go to the runner's own files."""
        return [n for n in (1, 2) if not self._redirected or os.path.sameopenfile(n, self._own[n])]

    def path(self, name: str) -> str:
        return wire.output_path(self._prefix, self.generation, name)

    def _open(self) -> None:
        self._own = [
            os.open(os.devnull, os.O_RDONLY),
            os.open(self.path("stdout"), _WRITE, 0o600),
            os.open(self.path("stderr"), _WRITE, 0o600),
        ]
        self._redirected = True
        self.restore()

    def restore(self) -> None:
        if self._redirected:
            for standard, descriptor in enumerate(self._own):
                os.dup2(descriptor, standard)
        self._redirected = False

    def redirect(self, to: Invocation) -> tuple[wire.Tap | None, wire.Tap | None]:
        """Point the streams at the job's own files, and say where its output will begin."""
        if to.stdin:
            self._point(0, to.stdin, os.O_RDONLY)
        flags = _WRITE if to.append else _WRITE | os.O_TRUNC
        stdout = self._point(1, to.stdout, flags) if to.stdout else None
        if to.stderr and to.stderr == to.stdout:
            os.dup2(1, 2)
            return stdout, None
        return stdout, self._point(2, to.stderr, flags) if to.stderr else None

    def _point(self, standard: int, path: str, flags: int) -> wire.Tap | None:
        descriptor = os.open(path, flags, 0o666)
        self._redirected = True
        os.dup2(descriptor, standard)
        found = os.fstat(descriptor)
        os.close(descriptor)
        return wire.Tap(path, found.st_size) if stat.S_ISREG(found.st_mode) else None

    def finish(self, has_result: bool = False) -> bool:
        """After a job: if it used the runner's files, leave them to the worker and say so."""
        _, stdout, stderr = self._own
        if not (has_result or os.lseek(stdout, 0, os.SEEK_END) or os.lseek(stderr, 0, os.SEEK_END)):
            self.restore()
            return False
        for descriptor in self._own:
            os.close(descriptor)
        self.generation += 1
        self._open()
        return True
