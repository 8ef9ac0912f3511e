"""Hashing, verifying, exporting and restoring a ledger of finished jobs."""

import os
import tempfile
from collections.abc import Iterator

from benchmarks.measuring import JOBLEDGER, Row, command_cost, naps, run
from benchmarks.server import execute, fresh_database, table_bytes
from jobledger import Ledger

_JOBS = 1_000_000


def rows(server: str, jobs: int = _JOBS) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        export = os.path.join(directory, "export")
        with fresh_database(server) as url, Ledger.open() as ledger:
            ledger.submit_many(naps(jobs))
            ledger.work(until_idle=True)
            run(JOBLEDGER, "db", "catch-up")
            execute(url, "VACUUM ANALYZE")
            execute(url, "TRUNCATE jobledger.hashes")
            events = ledger.port.head()
            yield _timed(events, "checkpoint")
            yield _timed(events, "verify", target=100_000)
            yield _timed(events, "export", export)
            yield _timed(events, "export", "--anonymise", f"{export}.anonymised")
            size = table_bytes(url, "hashes")
            yield Row("Stored hashes", f"{size / events:.1f} bytes an event")
        yield _timed(events, "verify", "--export", export)
        with fresh_database(server):
            yield _timed(events, "restore", export)


def _timed(events: int, *arguments: str, target: int | None = None) -> Row:
    taken, megabytes = command_cost(*arguments)
    rate = events / taken
    words = " ".join(word for word in arguments if not os.path.isabs(word))
    return Row(
        f"`{words}` of {events:,} events",
        f"{rate:,.0f} events/s, {megabytes:.0f} MB",
        target=f"{target:,}/s" if target else "",
        met=rate >= target if target else None,
    )
