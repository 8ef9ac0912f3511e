"""The same work on a small ledger and on one of a million jobs, waiting and then finished."""

import time
from collections.abc import Iterator

from benchmarks.commands import READS
from benchmarks.measuring import (
    JOBLEDGER,
    Row,
    command_times,
    median,
    naps,
    peak_memory,
    seconds,
    workers,
)
from benchmarks.server import execute, fresh_database
from jobledger import Ledger

_JOBS = 1_000_000
_SAMPLE = 30_000


def rows(server: str) -> Iterator[Row]:
    with fresh_database(server) as url, Ledger.open() as ledger:
        small = _figures(url, ledger)
    with fresh_database(server) as url, Ledger.open() as ledger:
        yield _memory(f"Submit {_JOBS:,} jobs", f"submit_many(naps({_JOBS}))")
        yield from _compare("waiting", _figures(url, ledger), small)
        backlog = ledger.count(state="waiting")
        taken = seconds(lambda: ledger.work(until_idle=True))
        yield Row(f"Drain all {backlog:,}", f"{backlog / taken:,.0f}/s")
        yield from _compare("finished", _figures(url, ledger), small)
        total = ledger.count()
        execute(url, "TRUNCATE jobledger.jobs")
        yield _memory(f"Rebuild {total:,} jobs from nothing", "rebuild()")
        if ledger.count() != total:
            raise RuntimeError("the rebuild lost jobs")


def _figures(url: str, ledger: Ledger) -> dict[str, float]:
    # Else what was just loaded is still being written out, and that is what gets measured.
    execute(url, "CHECKPOINT")
    specs = list(naps(1000))

    def bulk() -> None:
        for _ in range(_SAMPLE // 1000):
            ledger.submit_many(naps(1000))

    figures = {
        "Bulk submit": median(lambda: _SAMPLE / seconds(bulk)),
        "Single submits": median(lambda: 1000 / seconds(lambda: list(map(ledger.submit, specs)))),
    }
    with workers(ledger, 1):
        figures["Drain"] = median(lambda: _drain_rate(ledger))
    times = command_times(*((JOBLEDGER, *read) for read in READS))
    return figures | {f"`{read[0]}`": taken for read, taken in zip(READS, times, strict=True)}


def _drain_rate(ledger: Ledger) -> float:
    """A no-op job that runs adds three events."""
    start, began = ledger.port.head(), time.perf_counter()
    while (events := ledger.port.head() - start) < 3 * 25_000:
        if time.perf_counter() - began > 120:
            raise RuntimeError("the worker has stopped")
        time.sleep(0.02)
    return events / 3 / (time.perf_counter() - began)


def _compare(state: str, large: dict[str, float], small: dict[str, float]) -> Iterator[Row]:
    for name, figure in large.items():
        ratio, is_time = figure / small[name], name.startswith("`")
        shown = [f"{n * 1e3:.0f} ms" if is_time else f"{n:,.0f}/s" for n in (figure, small[name])]
        target, met = ("no longer", ratio < 1.1) if is_time else ("0.75", ratio >= 0.75)
        yield Row(
            f"{name}, a million {state}", shown[0], f"small {shown[1]}", f"{ratio:.2f}", target, met
        )


def _memory(work: str, call: str) -> Row:
    taken, megabytes = peak_memory(call)
    figures = f"{taken:.0f} s, {megabytes:.0f} MB"
    return Row(work, figures, target="under 300 MB", met=megabytes < 300)
