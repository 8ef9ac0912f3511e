"""The worker's end of a runner."""

import fcntl
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import json

from jobledger.adapters.executors.local import processes, wire

if TYPE_CHECKING:
    import psutil

#: Tasks that may be in a runner's hands at once; their tickets must fit in a pipe.
MOST_TASKS = 2048

_encode = json.Encoder().encode
_decode = json.Decoder(wire.Began | wire.Ended).decode_lines


class Profile(NamedTuple):
    """What a runner's process is started with. Jobs with the same profile can share runners."""

    env: tuple[tuple[str, str], ...]
    #: None for a runner of commands.
    import_paths: tuple[str, ...] | None


def _nameless_file() -> int:
    """In memory, since tasks hold secrets. Conda's Pythons are built without `memfd_create`."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("inbox")
    import tempfile

    with tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as file:
        return os.dup(file.fileno())


class RunnerProcess:
    def __init__(self, profile: Profile, prefix: str, marker: str) -> None:
        self.profile = profile
        #: What the names of its output files begin with.
        self.prefix = prefix
        self._marker = marker
        self._tickets, self._ticket_office = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.answers, their_answers = os.pipe()
        os.set_blocking(self.answers, False)
        with suppress(OSError):
            fcntl.fcntl(self.answers, fcntl.F_SETPIPE_SZ, 1 << 18)
        self._inbox = _nameless_file()
        #: Where each task that has not ended lies in the inbox.
        self._extents: deque[tuple[int, int]] = deque()
        self._partial = b""
        self._signalled: set[psutil.Process] = set()
        theirs = (self._tickets, self._inbox, their_answers)
        command = [sys.executable, "-P", "-m", f"{__package__}.runner", *map(str, theirs), prefix]
        try:
            with open(wire.output_path(prefix, 0, "stderr"), "ab") as stderr:
                self._process = subprocess.Popen(
                    [*command, *(profile.import_paths or ())],
                    env=dict(profile.env) | {processes.MARKER: marker}, cwd="/", pass_fds=theirs,
                    stdin=subprocess.DEVNULL, stdout=stderr, stderr=stderr, start_new_session=True,
                )  # fmt: skip
        except BaseException:
            self._close_descriptors()
            raise
        finally:
            os.close(their_answers)
        self.pid = self._process.pid

    def give(self, tasks: Sequence[wire.Task]) -> None:
        encoded = [_encode(task) for task in tasks]
        data = b"".join(encoded)
        start = 0
        if self._extents and len(data) > min(self._extents)[0]:
            start = sum(max(self._extents))
        os.pwrite(self._inbox, data, start)
        tickets = []
        for task in encoded:
            self._extents.append((start, len(task)))
            tickets.append(wire.TICKET.pack(start, len(task)))
            start += len(task)
        os.write(self._ticket_office, b"".join(tickets))

    def take_back(self) -> int:
        """Withdraw the tasks that the runner has not taken, and count them. They are the last."""
        try:
            count = len(os.read(self._tickets, MOST_TASKS * wire.TICKET.size)) // wire.TICKET.size
        except BlockingIOError:
            return 0
        for _ in range(count):
            self._extents.pop()
        return count

    def hear(self) -> list[wire.Began | wire.Ended]:
        try:
            data = self._partial + os.read(self.answers, 1 << 20)
        except BlockingIOError:
            return []
        whole, _, self._partial = data.rpartition(b"\n")
        messages: list[wire.Began | wire.Ended] = _decode(whole)
        for message in messages:
            if type(message) is wire.Ended:
                self._extents.popleft()
        return messages

    def exit_code(self) -> int | None:
        return self._process.poll()

    def job_processes(self) -> list[int]:
        others = processes.descendants(self.pid)
        return others if self.profile.import_paths is None else [self.pid, *others]

    def send(self, pids: list[int], number: int) -> None:
        """A signal can kill the runner and spare its children, so they are noted for `close`."""
        import psutil

        for pid in pids:
            with suppress(psutil.Error):
                self._signalled.add(psutil.Process(pid))
        processes.send(pids, number)

    def close(self, may_have_orphans: bool = True) -> None:
        if may_have_orphans:
            roots = [process.pid for process in self._signalled if process.is_running()]
            if self.exit_code() is None:
                roots.append(self.pid)
            below = [pid for root in roots for pid in processes.descendants(root)]
            # The group holds a dead function's children, even those that dropped the marker.
            processes.send([*below, *roots, -self.pid], signal.SIGKILL)
            processes.sweep(self._marker)
        self._process.kill()
        self._process.wait()
        self._close_descriptors()

    def _close_descriptors(self) -> None:
        for descriptor in (self._tickets, self._ticket_office, self.answers, self._inbox):
            os.close(descriptor)
