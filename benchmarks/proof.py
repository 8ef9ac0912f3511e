"""Hashing, verifying, exporting and restoring a ledger of finished jobs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import psycopg

from benchmarks.measuring import Row, naps, seconds
from benchmarks.server import execute, fresh_database
from jobledger import Ledger

_JOBS = 1_000_000
#: The command, and then its peak memory in KiB with that of its second process.
_MEASURED = """
import sys
from jobledger.cli import main
try:
    main()
finally:
    import resource
    own = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
    print(int(own) + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def rows(server: str, jobs: int = _JOBS) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        export = os.path.join(directory, "export")
        with fresh_database(server) as url, Ledger.open() as ledger:
            ledger.submit_many(naps(jobs))
            ledger.work(until_idle=True)
            execute(url, "VACUUM ANALYZE")
            execute(url, "TRUNCATE jobledger.hashes")
            events = ledger.port.head()
            yield _timed(events, "verify", note=", with nothing hashed yet", target=100_000)
            yield _timed(events, "verify", target=100_000)
            yield _timed(events, "checkpoint")
            yield _timed(events, "export", export)
            yield _timed(events, "export", "--anonymise", f"{export}.anonymised")
            with psycopg.connect(url) as connection:
                [(size,)] = connection.execute("SELECT pg_total_relation_size('jobledger.hashes')")
            yield Row("Stored hashes", f"{size / events:.1f} bytes an event")
        yield _timed(events, "verify", "--export", export)
        with fresh_database(server):
            yield _timed(events, "restore", export)


def _timed(events: int, *arguments: str, note: str = "", target: int | None = None) -> Row:
    printed: list[bytes] = []
    command = [sys.executable, "-c", _MEASURED, *arguments]
    rate = events / seconds(lambda: printed.append(subprocess.check_output(command)))
    megabytes = int(printed[0].split()[-1]) * 1024 / 1e6
    words = " ".join(word for word in arguments if not os.path.isabs(word))
    return Row(
        f"`{words}` of {events:,} events{note}",
        f"{rate:,.0f} events/s, {megabytes:.0f} MB",
        target=f"{target:,}/s" if target else "",
        met=rate >= target if target else None,
    )
