"""A runner's standard streams, which its jobs inherit."""

import os
import stat
from contextlib import suppress
from typing import Literal

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.invocation import Invocation
from jobledger.domain.job.events import File

_WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_STANDARD = {"/dev/stdout": 1, "/dev/stderr": 2, "/dev/fd/1": 1, "/dev/fd/2": 2}
#: A larger file is read where it lies, if it is still there.
_WORTH_COPYING = 64 << 20


class Streams:
    """Most short jobs print nothing, so a pair of files serves until one does."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.generation = 0
        self._redirected = False
        #: By stream: a descriptor of the job's own file, and where the job's output begins in it.
        self._files: dict[int, tuple[int, wire.Tap]] = {}
        #: By stream: a descriptor of a file that other jobs write too, which gets a copy.
        self.shared: dict[int, int] = {}
        #: By stream: why some of the job's output could not be written.
        self._losses: dict[int, File] = {}
        self._own: list[int] = []
        self._is_spent = True
        self.renew()

    def kept(self) -> dict[int, int]:
        """Those of stdout and stderr that go to the runner's own files, and to which."""
        if not self._redirected:
            return {1: 1, 2: 2}
        return {n: m for n in (1, 2) for m in (1, 2) if os.path.sameopenfile(n, self._own[m])}

    def path(self, name: str) -> str:
        return wire.output_path(self._prefix, self.generation, name)

    def renew(self) -> None:
        """Have files for the next job, unless the last ones still serve."""
        if not self._is_spent:
            return
        while self._own:
            os.close(self._own.pop())
        self._own.append(os.open(os.devnull, os.O_RDONLY))
        for name in ("stdout", "stderr"):
            self._own.append(os.open(self.path(name), _WRITE, 0o600))
        self._is_spent, self._redirected = False, True
        self.restore()

    def note_loss(self, standard: int, error: OSError) -> None:
        """A full disk loses output, and must not lose the job as well."""
        role: Literal["stdout", "stderr"] = "stdout" if standard == 1 else "stderr"
        note = f"some of it was lost on the worker: {error.strerror}"
        self._losses[standard] = File(role, role, note=note)

    def complain(self, text: str) -> None:
        try:
            os.write(2, text.encode(errors="backslashreplace"))
        except OSError as error:
            self.note_loss(2, error)

    def take_losses(self) -> tuple[File, ...]:
        losses, self._losses = self._losses, {}
        return tuple(losses.values())

    def restore(self) -> None:
        if self._redirected:
            for standard, descriptor in enumerate(self._own):
                os.dup2(descriptor, standard)
            for descriptor in (*self.shared.values(), *(held for held, _ in self._files.values())):
                os.close(descriptor)
            self._files, self.shared = {}, {}
        self._redirected = False

    def redirect(
        self, to: Invocation, are_shared: tuple[bool, bool] = (False, False)
    ) -> tuple[wire.Tap | None, wire.Tap | None]:
        """Point the streams at the job's own files, and say where its output will begin."""
        if to.stdin:
            self._point(0, to.stdin, os.O_RDONLY)
        flags = _WRITE if to.append else _WRITE | os.O_TRUNC
        stdout = self._point(1, to.stdout, flags, are_shared[0]) if to.stdout else None
        if to.stderr and to.stderr == to.stdout:
            os.dup2(1, 2)
            return stdout, None
        return stdout, self._point(2, to.stderr, flags, are_shared[1]) if to.stderr else None

    def _point(
        self, standard: int, path: str, flags: int, is_shared: bool = False
    ) -> wire.Tap | None:
        if standard and path in _STANDARD:
            # To the worker, which reads the job's files, this path would mean its own stream.
            self._redirected = True
            os.dup2(_STANDARD[path], standard)
            return None
        descriptor = os.open(path, flags, 0o666)
        self._redirected = True
        found = os.fstat(descriptor)
        if not (standard and stat.S_ISREG(found.st_mode)):
            os.dup2(descriptor, standard)
            os.close(descriptor)
            return None
        if is_shared:
            self.shared[standard] = descriptor
            return None
        os.dup2(descriptor, standard)
        self._files[standard] = descriptor, (tap := wire.Tap(path, found.st_size))
        return tap

    def copy_back(self) -> tuple[int, ...]:
        """After a job: copy its own files to the runner's, and say for which streams.

        The job may have moved or removed them, and the next may overwrite them.
        """
        if not self._files:
            return ()
        return tuple(n for n, (held, tap) in self._files.items() if self._copy(held, tap, n))

    def _copy(self, descriptor: int, tap: wire.Tap, standard: int) -> bool:
        found = os.fstat(descriptor)
        with suppress(OSError):
            is_large = found.st_size - tap.offset > _WORTH_COPYING
            if is_large and os.path.samestat(found, os.stat(tap.path)):
                return False
        try:
            with (
                open(f"/proc/self/fd/{descriptor}", "rb") as source,
                open(self._own[standard], "ab", closefd=False) as target,
            ):
                source.seek(tap.offset)
                left = found.st_size - tap.offset
                while left > 0 and (piece := source.read(min(left, 1 << 20))):
                    left -= target.write(piece)
        except OSError:
            return False
        return True

    def finish(self, is_due: bool = False) -> bool:
        """After a job: if it used the runner's files, leave them to the worker and say so.

        They are due if it has a large result, or is a trial: the worker reads a trial's stdout
        until it hears of its end, and must not find the next job's there.
        """
        _, stdout, stderr = self._own
        self.restore()
        if not (is_due or os.lseek(stdout, 0, os.SEEK_END) or os.lseek(stderr, 0, os.SEEK_END)):
            return False
        self.generation += 1
        self._is_spent = True
        with suppress(OSError):  # That is the next job's trouble, and not this one's.
            self.renew()
        return True
