"""Finding, measuring and ending the processes of a job.

Run as a program, it ends everything that a dead worker left: `processes.py TOKEN`.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

#: Every runner and job has this variable, so that they can be found when their parents are gone.
MARKER = "JOBLEDGER_RUNNER"
#: How long a process has between SIGTERM and SIGKILL, in seconds.
GRACE = 5.0
PAGE = os.sysconf("SC_PAGE_SIZE")


def descendants(pid: int) -> list[int]:
    """Reads only this tree, where psutil would read every process on the machine."""
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for task in os.listdir(f"/proc/{parent}/task"):
                with suppress(OSError), open(f"/proc/{parent}/task/{task}/children") as file:
                    found.extend(map(int, file.read().split()))
    return found[1:]


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def memory(pids: list[int]) -> int:
    """Resident bytes. A page that several of the processes share counts once."""
    import psutil

    total = 0
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            total += process.memory_full_info().pss if len(pids) > 1 else process.memory_info().rss
    return total


def sweep(token: str) -> None:
    """Kill every process whose marker begins with `token`, and all that descend from them."""
    needle = f"\0{MARKER}={token}".encode()
    for _ in range(100):
        marked = [
            pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if _has(pid, needle)
        ]
        if not marked:
            return
        send([*(child for pid in marked for child in descendants(pid)), *marked], signal.SIGKILL)
        time.sleep(0.002)


def _has(pid: int, needle: bytes) -> bool:
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return needle in b"\0" + file.read()
    except OSError:
        return False


if __name__ == "__main__":
    sweep(sys.argv[1])
