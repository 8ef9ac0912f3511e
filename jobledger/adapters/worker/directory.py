"""A worker's directory. Its lock tells later workers on the machine whether it still lives."""

import errno
import fcntl
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from jobledger.adapters.executors.local import processes, scratch

_PROBE = 64 << 10

logger = logging.getLogger("jobledger.worker")


def token(ledger: str, worker: str) -> str:
    return f"{ledger}.{worker}"


@contextmanager
def occupy(home: str, token: str) -> Iterator[str]:
    os.makedirs(home, 0o700, exist_ok=True)
    os.makedirs(root := _root(home), 0o700, exist_ok=True)
    # It gets its real name only once it is locked, so that nobody takes it for a dead worker's.
    os.mkdir(unnamed := f"{root}/new.{token}", 0o700)
    with open(f"{unnamed}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.rename(unnamed, directory := f"{root}/{token}")
        try:
            yield directory
        finally:
            _remove(directory)


class Disk:
    """On a full disk every job fails at once, so a worker that went on would empty the queue."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._was_full = False

    def is_full(self) -> bool:
        is_full = False
        try:
            with tempfile.TemporaryFile(dir=self._directory) as file:
                file.write(bytes(_PROBE))
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_full != self._was_full:
            news = "is full, so no job is taken for now" if is_full else "has room again"
            logger.warning("the disk of %s %s", self._directory, news)
        self._was_full = is_full
        return is_full


def dead_workers(home: str, ledger: str) -> Iterator[str]:
    """This ledger's workers that died here. Each is given once its processes are stopped."""
    root = _root(home)
    for name in os.listdir(root):
        if not name.startswith(token(ledger, "")):
            continue
        try:
            with open(f"{root}/{name}/lock", "r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                processes.sweep(f"{name}/")
                yield name.removeprefix(token(ledger, ""))
                _remove(f"{root}/{name}")
        except (BlockingIOError, FileNotFoundError):
            continue


def _remove(directory: str) -> None:
    scratch.remove_all(directory)
    scratch.Scratch(directory).remove()


def _root(home: str) -> str:
    return os.path.join(os.path.abspath(home), "workers", os.uname().nodename)
