"""Bringing the followers up to the log, without waiting in silence."""

import sys
import time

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
