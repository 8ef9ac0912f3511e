"""Large arrays, and many dependencies."""

import statistics
from collections.abc import Iterator

from benchmarks.measuring import JOBLEDGER, RUNS, Row, naps, run, seconds, span
from benchmarks.server import execute, fresh_database
from jobledger import JobSpec, Ledger

_SIZE = 100_000


def rows(server: str) -> Iterator[Row]:
    runs = [_array(server) for _ in range(RUNS)]
    for verb, times in zip(("Submit", "Cancel"), zip(*runs, strict=True), strict=True):
        taken = statistics.median(times)
        yield Row(
            f"{verb} an array of {_SIZE:,}", f"{taken:.1f} s", target="under 10 s", met=taken < 10
        )
    rounds = [[_drain_beside(server, waiting) for waiting in (0, _SIZE)] for _ in range(RUNS + 2)]
    alone, crowded = map(statistics.median, zip(*rounds, strict=True))
    yield Row(
        f"Drain while {_SIZE:,} others wait on another job", f"{crowded:,.0f}/s",
        f"with none {alone:,.0f}/s", f"{crowded / alone:.2f}", "the same", crowded / alone > 0.85,
    )  # fmt: skip


def _array(server: str) -> tuple[float, float]:
    with fresh_database(server), Ledger.open() as ledger:
        submit = seconds(lambda: run(JOBLEDGER, "submit", "--array", f"1-{_SIZE}", "--", "true"))
        cancel = seconds(lambda: run(JOBLEDGER, "cancel", 1))
        if ledger.count(state="cancelled") != _SIZE:
            raise RuntimeError("not every element was cancelled")
        return submit, cancel


def _drain_beside(server: str, waiting: int) -> float:
    with fresh_database(server) as url, Ledger.open() as ledger:
        gate = ledger.submit(JobSpec(command=["true"], hold=True))
        ledger.submit_many(naps(waiting, after=gate.id))
        ledger.submit_many(naps(30_000, project="timed"))
        # Else the load is still being written out and vacuumed, and that is what gets measured.
        execute(url, "VACUUM ANALYZE")
        execute(url, "CHECKPOINT")
        ledger.work(until_idle=True)
        return 30_000 / span(ledger, project="timed")
