"""A worker's directory. Its lock tells later workers on the machine whether it still lives."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from jobledger.adapters.executors.local import processes, scratch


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
    shutil.rmtree(directory, ignore_errors=True)


def _root(home: str) -> str:
    return os.path.join(os.path.abspath(home), "workers", os.uname().nodename)
