"""One client or worker must not keep work, or the ledger, from the others."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

import psycopg

from benchmarks.measuring import Row, median, naps, seconds, span, workers
from benchmarks.server import fresh_database
from jobledger import Ledger

_BULK = """
from benchmarks.measuring import naps
from jobledger import Ledger
Ledger.open().submit_many(naps(100_000))
"""


def rows(server: str) -> Iterator[Row]:
    ideal, taken = 16 * 0.5 / 2, median(lambda: _mixed(server))
    yield Row(
        "3,000 no-ops, then sixteen of 0.5 s, on two workers", f"{taken:.2f} s",
        f"ideal {ideal:.2f} s", f"{taken / ideal:.2f}", "at most 1.25", taken / ideal <= 1.25,
    )  # fmt: skip
    longest = median(lambda: _longest_wait(server))
    work = "Longest single submit while another client submits 100,000"
    yield Row(work, f"{longest * 1e3:.0f} ms", target="under 250 ms", met=longest < 0.25)
    held_up = median(lambda: _behind_a_frozen_client(server))
    work = "A submit behind a client that is suspended in mid-write"
    yield Row(work, f"{held_up:.1f} s", target="a few seconds", met=held_up < 6)
    yield Row(
        "Drain of never-twice jobs, one worker", f"{median(lambda: _never_twice(server)):,.0f}/s"
    )


def _mixed(server: str) -> float:
    with fresh_database(server), Ledger.open() as ledger, workers(ledger, 2, "--slots", "1"):
        receipts = ledger.submit_many([*naps(3000), *naps(16, 0.5)])
        ledger.wait(*(receipt.id for receipt in receipts[-16:]))
        ledger.wait(*(receipt.id for receipt in receipts))
        return span(ledger)


def _longest_wait(server: str) -> float:
    with fresh_database(server), Ledger.open() as ledger:
        ledger.submit_many(naps(1))
        waits = []
        with subprocess.Popen([sys.executable, "-c", _BULK]) as bulk:
            while bulk.poll() is None:
                waits.append(seconds(lambda: ledger.submit_many(naps(1))))
                time.sleep(0.005)
        if ledger.count() != 100_001 + len(waits):
            raise RuntimeError("jobs are missing")
        return max(waits)


def _behind_a_frozen_client(server: str) -> float:
    holders = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
    with (
        fresh_database(server) as url,
        Ledger.open() as ledger,
        psycopg.connect(url, autocommit=True) as watch,
    ):
        ledger.submit_many(naps(1))
        with subprocess.Popen([sys.executable, "-c", _BULK]) as bulk:
            try:
                while bulk.poll() is None:
                    time.sleep(0.02)
                    os.kill(bulk.pid, signal.SIGSTOP)
                    time.sleep(0.05)
                    if watch.execute(holders).fetchone() != (0,):
                        return seconds(lambda: ledger.submit_many(naps(1)))
                    os.kill(bulk.pid, signal.SIGCONT)
            finally:
                bulk.kill()
    raise RuntimeError("the client was never caught in mid-write")


def _never_twice(server: str) -> float:
    with fresh_database(server), Ledger.open() as ledger:
        ledger.submit_many(naps(1000, never_twice=True))
        ledger.work(until_idle=True)
        return 1000 / span(ledger)
