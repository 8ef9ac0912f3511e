"""The same work on a small ledger and on one of a million jobs, waiting and then finished."""

import statistics
import time
from collections.abc import Callable, Iterator

from benchmarks.commands import READS
from benchmarks.measuring import (
    JOBLEDGER,
    RUNS,
    Row,
    command_times,
    naps,
    peak_memory,
    seconds,
    workers,
)
from benchmarks.server import execute, fresh_database
from jobledger import Ledger

_JOBS = 1_000_000


def rows(server: str) -> Iterator[Row]:
    with fresh_database(server) as url, Ledger.open() as ledger:
        yield _memory(f"Submit {_JOBS:,} jobs", f"submit_many(naps({_JOBS}))")
        yield from _compare(server, url, "waiting")
        backlog = ledger.count(state="waiting")
        taken = seconds(lambda: ledger.work(until_idle=True))
        yield Row(f"Drain all {backlog:,}", f"{backlog / taken:,.0f}/s")
        yield from _compare(server, url, "finished")
        total = ledger.count()
        execute(url, "TRUNCATE jobledger.jobs")
        yield _memory(f"Rebuild `jobs` from nothing, {total:,} rows", "rebuild('jobs')")
        if ledger.count() != total:
            raise RuntimeError("the rebuild lost jobs")


def _compare(server: str, large: str, state: str) -> Iterator[Row]:
    """The two ledgers take turns, since a machine's speed drifts."""
    # Else what was just loaded is still being written out, and that is what gets measured.
    execute(large, "CHECKPOINT")
    with fresh_database(server) as small:
        for name, measure in _RATES.items():
            rounds = [[_rate(measure, url) for url in (large, small)] for _ in range(RUNS)]
            ours, base = map(statistics.median, zip(*rounds, strict=True))
            yield Row(
                f"{name}, a million {state}", f"{ours:,.0f}/s", f"small {base:,.0f}/s",
                f"{ours / base:.2f}", "0.75", ours / base >= 0.75,
            )  # fmt: skip
        for read in READS:
            ours, base = command_times(*((JOBLEDGER, *read, "--db", url) for url in (large, small)))
            yield Row(
                f"`{read[0]}`, a million {state}", f"{ours * 1e3:.0f} ms",
                f"small {base * 1e3:.0f} ms", f"{ours / base:.2f}", "no longer", ours / base < 1.05,
            )  # fmt: skip


def _rate(measure: Callable[[Ledger, str], float], url: str) -> float:
    with Ledger.open(url) as ledger:
        ledger.submit_many(naps(1))
        return measure(ledger, url)


def _bulk(ledger: Ledger, url: str) -> float:
    return 30_000 / seconds(lambda: [len(ledger.submit_many(naps(1000))) for _ in range(30)])


def _single(ledger: Ledger, url: str) -> float:
    return 2000 / seconds(lambda: list(map(ledger.submit, naps(2000))))


def _drain(ledger: Ledger, url: str) -> float:
    """A no-op job that runs adds three events."""
    with workers(ledger, 1, "--db", url):
        start, began = ledger.port.head(), time.perf_counter()
        while (events := ledger.port.head() - start) < 3 * 25_000:
            if time.perf_counter() - began > 120:
                raise RuntimeError("the worker has stopped")
            time.sleep(0.02)
        return events / 3 / (time.perf_counter() - began)


_RATES = {"Bulk submit": _bulk, "Single submits": _single, "Drain": _drain}


def _memory(work: str, call: str) -> Row:
    taken, megabytes = peak_memory(call)
    figures = f"{taken:.0f} s, {megabytes:.0f} MB"
    return Row(work, figures, target="under 300 MB", met=megabytes < 300)
