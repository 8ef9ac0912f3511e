"""Timing, and the work that several benchmarks share."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from jobledger import JobSpec, Ledger

JOBLEDGER = str(Path(sys.executable).with_name("jobledger"))
RUNS = 3


class Row(NamedTuple):
    """One line of the report."""

    work: str
    ours: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median(measure: Callable[[], float], runs: int = RUNS) -> float:
    return statistics.median(measure() for _ in range(runs))


def run(*command: object, input: str = "") -> None:
    argv = [str(word) for word in command]
    subprocess.run(argv, check=True, input=input, text=True, capture_output=True)


def command_times(*commands: tuple[object, ...]) -> list[float]:
    """The median warm time of each. They take turns, so that a slow moment slows them all."""
    rounds = [[seconds(lambda c=command: run(*c)) for command in commands] for _ in range(21)]
    return [statistics.median(times[1:]) for times in zip(*rounds, strict=True)]


def peak_memory(call: str) -> tuple[float, float]:
    """The seconds and megabytes that a new process takes to call a method of the ledger."""
    program = f"""
from benchmarks.measuring import naps
from jobledger import Ledger
Ledger.open().{call}
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
    began = time.perf_counter()
    kibibytes = int(subprocess.check_output([sys.executable, "-c", program]))
    return time.perf_counter() - began, kibibytes * 1024 / 1e6


def command_cost(*arguments: object) -> tuple[float, float]:
    """The seconds that a command takes, and the most megabytes that its processes hold at once."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen([JOBLEDGER, *map(str, arguments)], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                family = [command, *command.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.05)
    if command.returncode:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - began, peak / 1e6


def naps(count: int, seconds: float = 0, **fields: object) -> Iterator[JobSpec]:
    """Function jobs that each carry about 300 bytes."""
    for n in range(count):
        payload = {"seq": n, "input": f"datasets/images/shard-{n:08d}.tar", "note": "x" * 200}
        yield JobSpec(function="benchmarks.jobs:nap", args=[seconds, payload], **fields)


@contextmanager
def workers(ledger: Ledger, count: int, *options: str) -> Iterator[None]:
    """Workers that have joined the ledger, and are stopped afterwards."""
    command = [JOBLEDGER, "worker", *options]
    started = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(count)]
    try:
        while not {p.pid for p in started} <= {w.joined.pid for w in ledger.port.workers()}:
            if any(process.poll() is not None for process in started):
                raise RuntimeError("a worker exited")
            time.sleep(0.01)
        yield
    finally:
        for process in started:
            process.terminate()
            process.wait()


def span(ledger: Ledger, **filters: object) -> float:
    """Seconds from the first of these jobs' starts to the last of their ends. All must succeed."""
    jobs = list(ledger.jobs(**filters))
    if not jobs or any(job.state != "succeeded" for job in jobs):
        raise RuntimeError("not every job succeeded")
    return (max(j.ended_at for j in jobs) - min(j.started_at for j in jobs)).total_seconds()
