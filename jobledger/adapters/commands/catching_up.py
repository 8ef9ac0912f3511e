"""Bringing the followers up to the log, without waiting in silence."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jobledger.adapters.client.client import Client
from jobledger.adapters.commands import terminal

#: Seconds before the first note, and between notes where they cannot overwrite each other.
_PATIENCE, _PAUSE = 1.0, 10.0


def catch_up(ledger: Client) -> int:
    """Follow the log as far as it reaches now, and give the position."""
    due, is_terminal, is_shown = time.monotonic() + _PATIENCE, sys.stderr.isatty(), False
    progress = ledger.port.past.catch_up(wait=True)
    # A busy ledger's head keeps moving.
    goal = progress.head
    try:
        while progress.position < goal and not progress.is_done:
            if time.monotonic() >= due:
                note = f"Catching up with the log: {progress.position:,} of {goal:,} events."
                if is_terminal:
                    is_shown = True
                    print(f"\r{note}", end="", file=sys.stderr, flush=True)
                else:
                    terminal.warn(note)
                    due = time.monotonic() + _PAUSE
            progress = ledger.port.past.catch_up(wait=True)
    finally:
        if is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return progress.position


@contextmanager
def alongside(url: str) -> Iterator[Callable[[], None]]:
    """Gives a function to call now and then during a long write, which has another process
    follow the log meanwhile. Following costs about as much as importing."""
    follower: subprocess.Popen[bytes] | None = None
    due = time.monotonic() + _PATIENCE / 2

    def keep_up() -> None:
        nonlocal follower, due
        if time.monotonic() >= due and (follower is None or follower.poll() == 0):
            due = time.monotonic() + _PATIENCE
            follower = subprocess.Popen(
                [sys.executable, "-P", "-m", "jobledger", "db", "catch-up"],
                env=os.environ | {"JOBLEDGER_DB": url},
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip

    try:
        yield keep_up
    finally:
        if follower is not None:
            follower.kill()
            follower.wait()
