"""Short jobs through pilots, against one `sbatch` each, on the Slurm that the tests start."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, seconds
from benchmarks.server import fresh_database
from jobledger import JobSpec, Ledger
from tests.adapters.executors.batch import daemons

JOBS = 2000
_TARGET = 20


def rows(url: str, count: int = JOBS) -> Iterator[Row]:
    work = f"{count:,} jobs of `true` on 16 CPUs, from the first submit to the last end"
    if reason := daemons.lack():
        yield Row(work, f"not run: {reason}")
        return
    with tempfile.TemporaryDirectory(prefix="jl-") as directory:
        slurm = daemons.Slurm(Path(directory))
        os.environ["SLURM_CONF"] = str(slurm.conf)
        try:
            slurm.start()
            ours = _through_pilots(url, directory, count)
            slurm.clear()
            theirs = seconds(lambda: _one_by_one(slurm, count))
        finally:
            slurm.stop()
            del os.environ["SLURM_CONF"]
    ratio = theirs / ours
    yield Row(
        work, f"{ours:.1f} s through a pilot", f"{theirs:.1f} s by one `sbatch` each",
        f"{ratio:.1f}x", f"{_TARGET}x", ratio >= _TARGET,
    )  # fmt: skip


def _through_pilots(url: str, scratch: str, count: int) -> float:
    """From cold: the site's worker starts, and the pilots queue and start, within the time."""
    with fresh_database(url), Ledger.open() as ledger:
        options = {"pilots": "1", "pilot_cpus": "16", "pilot_idle": "1s"}
        ledger.add_site("hpc", executor="slurm", scratch=scratch, options=options)
        began = ledger.port.now()
        ledger.submit_many(
            JobSpec(command=["true"], site="hpc", walltime="1m") for _ in range(count)
        )
        ledger.work(site="hpc", until_idle=True)
        jobs = list(ledger.jobs())
        if len(jobs) != count or any(job.state != "succeeded" or job.native_id for job in jobs):
            raise RuntimeError("not every job succeeded in a pilot")
        return max(job.ended_at for job in jobs).timestamp() - began / 1e6


def _one_by_one(slurm: daemons.Slurm, count: int) -> None:
    """With plain `sbatch`, and no Jobledger."""
    for _ in range(count):
        slurm.run("sbatch", "--time=1", "--output=/dev/null", "--job-name=alone", "--wrap=true")
    while slurm.run("squeue", "--noheader", "--format=%i"):
        time.sleep(0.5)
    if any(job[1] != "COMPLETED" for job in slurm.jobs().values() if job[0] == "alone"):
        raise RuntimeError("not every job completed")
