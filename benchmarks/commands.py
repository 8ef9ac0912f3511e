"""The command line: how fast it starts, and how fast it runs programs."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.measuring import JOBLEDGER, Row, command_times, median, naps, run, seconds
from benchmarks.server import fresh_database
from jobledger import Ledger

READS = (("list",), ("show", 7), ("history", 7))

_BARE_CLICK = "import click; click.group()(lambda: None)(['--help'])"
_PROGRAMS = 10_000


def rows(server: str) -> Iterator[Row]:
    yield from _programs(server)
    ours, bare = command_times((JOBLEDGER, "--help"), (sys.executable, "-c", _BARE_CLICK))
    yield _start_up("--help", ours, "bare click", bare, 1.5)
    with fresh_database(server), Ledger.open() as ledger:
        ledger.submit_many(naps(1000))
        ledger.work(until_idle=True)
        base = (sys.executable, "-c", "import psycopg")
        *times, bare = command_times(*((JOBLEDGER, *read) for read in READS), base)
        for read, taken in zip(READS, times, strict=True):
            yield _start_up(read[0], taken, "`import psycopg`", bare, 1.4)
        submit, whole = command_times(*((JOBLEDGER, c, "--", "true") for c in ("submit", "run")))
        yield Row("`submit -- true`", f"{submit * 1e3:.0f} ms")
        yield Row("`run -- true`", f"{whole * 1e3:.0f} ms")


def _start_up(name: str, ours: float, other: str, theirs: float, most: float) -> Row:
    against, ratio = f"{other} {theirs * 1e3:.0f} ms", ours / theirs
    return Row(
        f"`{name}`",
        f"{ours * 1e3:.0f} ms",
        against,
        f"{ratio:.2f}",
        f"at most {most}",
        ratio <= most,
    )


def _programs(server: str) -> Iterator[Row]:
    """Each is timed whole, with its start-up, and on all of the machine's CPUs."""
    cpus = len(os.sched_getaffinity(0))

    def ledger_rate() -> float:
        with fresh_database(server), Ledger.open() as ledger:
            ledger.set_policy()
            taken = seconds(
                lambda: run(JOBLEDGER, "submit", "--array", f"1-{_PROGRAMS}", "--", "/bin/true")
            )
            taken += seconds(lambda: run(JOBLEDGER, "worker", "--until-idle"))
            if ledger.count(state="succeeded") != _PROGRAMS:
                raise RuntimeError("not every job succeeded")
            return _PROGRAMS / taken

    def rate(count: int, *command: object) -> float:
        return median(
            lambda: count / seconds(lambda: run(*command, "/bin/true", input="x\n" * count))
        )

    work, ours = "`/bin/true` as a command job", median(ledger_rate)
    if shutil.which("parallel"):
        with tempfile.NamedTemporaryFile() as log:
            gnu = rate(_PROGRAMS // 5, "parallel", "-j", cpus, "--joblog", log.name)
        against = f"GNU `parallel --joblog` {gnu:,.0f}/s"
        yield Row(work, f"{ours:,.0f}/s", against, f"{ours / gnu:.2f}", "4", ours / gnu >= 4)
    else:
        yield Row(work, f"{ours:,.0f}/s", "GNU `parallel` is not installed")
    xargs = rate(_PROGRAMS, "xargs", "-n", 1, "-P", cpus)
    yield Row("", "", f"`xargs -P` {xargs:,.0f}/s", f"{ours / xargs:.2f}")
