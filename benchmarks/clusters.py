"""What it costs a worker to follow many jobs on a real Slurm, which this starts on loopback."""

import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.measuring import JOBLEDGER, Row, run, seconds
from benchmarks.server import fresh_database
from jobledger import JobSpec, Ledger
from tests.adapters.executors.batch import daemons
from tests.adapters.executors.batch.stand_ins import StandIns

_JOBS, _RUNNING, _CYCLES = 10_000, 10, 3
_COMMANDS = ("sbatch", "squeue", "sacct", "scontrol", "scancel")


def rows(server: str) -> Iterator[Row]:
    if reason := daemons.lack():
        yield Row(f"Track {_JOBS:,} Slurm jobs", f"not run: {reason}")
        return
    with tempfile.TemporaryDirectory() as home:
        slurm = daemons.Slurm(Path(home))
        try:
            slurm.start()
            yield from _track(server, slurm, Path(home))
            slurm.clear()
        finally:
            slurm.stop()


def _track(server: str, slurm: daemons.Slurm, home: Path) -> Iterator[Row]:
    counted = StandIns(home / "bin")
    for name in _COMMANDS:
        counted.put(name, "real")

    def calls() -> Counter[str]:
        return Counter({name: len(counted.calls(name)) for name in _COMMANDS})

    with fresh_database(server), Ledger.open() as ledger:
        site = ("hpc", "--executor=slurm", f"--cpus={_JOBS}", f"--scratch={home}/scratch")
        run(JOBLEDGER, "site", "add", *site, f"--option=bin={counted.directory}")
        for queue, count in (("main", _RUNNING), ("closed", _JOBS - _RUNNING)):
            spec = JobSpec(command="sleep 900", site="hpc", queue=queue, array=f"0-{count - 1}")
            ledger.submit(spec)
        worker = psutil.Popen(
            [JOBLEDGER, "worker", "--site=hpc"],
            env=os.environ | {"SLURM_CONF": str(slurm.conf)},
            stderr=subprocess.DEVNULL,
        )
        try:
            taken = seconds(lambda: _until(lambda: len(slurm.jobs()) == _JOBS, worker, 1))
            submissions = calls()["sbatch"]
            _await_polls(calls, 2, worker)
            before, cpu_before = calls(), worker.cpu_times()
            _await_polls(calls, _CYCLES, worker)
            made, cpu = calls() - before, worker.cpu_times()
        finally:
            worker.terminate()
            worker.wait()
    own, children = ((sum(cpu[n : n + 2]) - sum(cpu_before[n : n + 2])) / _CYCLES for n in (0, 2))
    yield Row(f"Submit {_JOBS:,} array elements to Slurm", f"{taken:.1f} s, {submissions} `sbatch`")
    work = f"Track them, {_RUNNING} running, for one cycle of 10 s"
    each = made.total() / _CYCLES
    yield Row(f"{work}: scheduler calls", f"{each:g}", target="a fixed few", met=each <= 3)
    spent = f"{own:.2f} s, and {children:.2f} s in its commands"
    yield Row(f"{work}: the worker's CPU", spent, target="1 s", met=own < 1)


def _await_polls(calls: Callable[[], Counter[str]], count: int, worker: psutil.Popen) -> None:
    wanted = calls()["squeue"] + count
    _until(lambda: calls()["squeue"] >= wanted, worker, 0.05)


def _until(condition: Callable[[], bool], worker: psutil.Popen, pause: float) -> None:
    while not condition():
        if worker.poll() is not None:
            raise RuntimeError(f"the worker exited with status {worker.returncode}")
        time.sleep(pause)
