"""Time travel and usage over a year of imported jobs, with five events each."""

from collections.abc import Iterator
from datetime import UTC, datetime

from benchmarks.measuring import JOBLEDGER, Row, median, run, seconds
from benchmarks.server import execute, fresh_database, table_bytes
from jobledger import Ledger
from jobledger.domain.event import Fact
from jobledger.domain.imports import ImportStarted
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause, Outcome, Sighting
from jobledger.domain.job.records import Record
from jobledger.domain.quantities import SECOND
from jobledger.engine.imports.port import Delivery

_JOBS = 1_000_000
_BATCH = 2000
_START = int(datetime(2023, 1, 1, tzinfo=UTC).timestamp())
_YEAR = 365 * 86400
_MONTH = ("--since", "2023-06-01", "--until", "2023-07-01")


def rows(server: str, jobs: int = _JOBS) -> Iterator[Row]:
    small, (large, catching_up, size) = _measure(server, jobs // 10)[0], _measure(server, jobs)
    yield Row(f"Catch up on {5 * jobs:,} events", f"{5 * jobs / catching_up:,.0f} events/s")
    yield Row("Timeline and attempts, with indexes", f"{size / jobs:.0f} bytes a job")
    for work, taken in large.items():
        ratio, has_target = taken / small[work], not work.endswith("the year")
        yield Row(
            f"{work}, {jobs:,} jobs",
            f"{taken * 1e3:.0f} ms",
            f"a tenth: {small[work] * 1e3:.0f} ms",
            f"{ratio:.1f}",
            "under 1 s, and 12" if has_target else "",
            taken < 1 and ratio <= 12 if has_target else None,
        )


def _measure(server: str, jobs: int) -> tuple[dict[str, float], float, int]:
    with fresh_database(server) as url, Ledger.open() as ledger:
        source = ImportStarted("hpc", "generated", "generated")
        for first in range(0, jobs, _BATCH):
            records = [_record(n, jobs) for n in range(first, min(first + _BATCH, jobs))]
            ledger.port.imports.deliver(Delivery("import-generated", source, records))
        catching_up = seconds(lambda: run(JOBLEDGER, "db", "catch-up"))
        # Else autovacuum does this in the middle of a measurement.
        execute(url, "VACUUM ANALYZE")
        size = table_bytes(url, "timeline", "attempts")
        middle = ledger.port.head() // 2
        if abs(ledger.count(position=middle) - jobs // 2) > 1:
            raise RuntimeError("half of the log does not hold half of the jobs")
        commands = {
            "`list --as-of`, mid-year": ("list", "--as-of", "2023-07-01"),
            "`list --as-of`, the first day": ("list", "--as-of", "2023-01-02"),
            "`usage`, a month": ("usage", *_MONTH),
            "`usage --by owner,day`, a month": ("usage", "--by", "owner,day", *_MONTH),
            "`usage --as-of`, a month": ("usage", *_MONTH, "--as-of", "2023-06-30"),
            "`usage --by month`, the year": ("usage", "--by", "month"),
        }
        work = {
            "`counts(as_of=)`": lambda: ledger.counts(as_of="2023-12-01"),
            "`counts(position=)`": lambda: ledger.counts(position=middle),
        } | {name: lambda each=each: run(JOBLEDGER, *each) for name, each in commands.items()}
        times = {name: median(lambda each=each: seconds(each)) for name, each in work.items()}
    return times, catching_up, size


def _record(n: int, jobs: int) -> Record:
    submitted = (_START + n * _YEAR // jobs) * SECOND
    started = submitted + n * 37 % 7200 * SECOND
    ran = 60 + n * 7919 % 40_000
    asked = Sighting(
        submitted, owner=f"user{n % 200}", group="users", name=f"run-{n}", account=f"a{n % 30}",
        queue="batch", cpus=1 + n % 32, memory=4 << 30, walltime=86400,
    )  # fmt: skip
    seen, used = Sighting(submitted), Outcome(0, cpu_seconds=ran, peak_memory=1 << 30)
    end = (
        events.Succeeded(used, seen)
        if n % 11
        else events.Failed(Cause.MEMORY, "out of memory", used, sighting=seen)
    )
    facts = [
        Fact(submitted, events.Submitted(sighting=asked)),
        Fact(submitted, events.Queued(seen)),
        Fact(started, events.Started(seen)),
        Fact(started + ran * SECOND, end),
    ]
    return Record(n + 1, str(n), facts)
