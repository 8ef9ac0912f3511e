"""A runner's children. Nothing that a job starts outlives it."""

import ctypes
import os
import resource
import signal
import time
from collections.abc import Callable

from jobledger.adapters.executors.local import processes

_PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """A process that leaves its parent, as a daemon does, becomes this one's child."""
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def any_left() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def end_all(
    grace: float, pause: Callable[[float], object] = time.sleep
) -> list[resource.struct_rusage]:
    """Stop every descendant, politely at first, and give what each child had used."""
    usages: list[resource.struct_rusage] = []
    processes.send(processes.descendants(os.getpid()), signal.SIGTERM)
    deadline = time.monotonic() + grace
    while True:
        try:
            pid, _, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return usages
        if pid:
            usages.append(usage)
            continue
        if time.monotonic() > deadline:
            processes.send(processes.descendants(os.getpid()), signal.SIGKILL)
        pause(0.005)
