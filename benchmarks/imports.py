"""Importing a made-up cluster's logs."""

import heapq
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, command_cost
from benchmarks.server import fresh_database
from jobledger import Ledger

_START = 1_700_000_000


def rows(server: str) -> Iterator[Row]:
    rates = []
    for jobs in (100_000, 1_000_000):
        rate, megabytes = _import(server, accounting_log(jobs), jobs)
        rates.append(rate)
        yield Row(
            f"Import PBS accounting, {jobs:,} jobs", f"{rate:,.0f} records/s, {megabytes:.0f} MB",
            target="20,000/s, 300 MB", met=rate >= 20_000 and megabytes < 300,
        )  # fmt: skip
    cost = 10 * rates[0] / rates[1]
    yield Row("Ten times the records", f"{cost:.1f} times the time", target="12", met=cost <= 12)
    rate, megabytes = _import(server, sacct_output(100_000), 100_000)
    yield Row("Import `sacct`, 100,000 jobs", f"{rate:,.0f} records/s, {megabytes:.0f} MB")


def _import(server: str, lines: Iterator[str], jobs: int) -> tuple[float, float]:
    with (
        tempfile.TemporaryDirectory() as directory,
        fresh_database(server),
        Ledger.open() as ledger,
    ):
        path = Path(directory, "history")
        with path.open("w") as file:
            records = sum(1 for line in lines if file.write(line))
        ledger.set_policy()
        taken, megabytes = command_cost("import", path, "--site", "far", "--timezone", "UTC")
        if ledger.count() != jobs:
            raise RuntimeError("jobs are missing")
        return records / taken, megabytes


def _workload(jobs: int) -> Iterator[tuple[int, int, int, int, int, int, int]]:
    """Each job's id, user, CPUs, submit, start and end times, and exit status."""
    chance, now = random.Random(0), _START
    for id in range(1, jobs + 1):
        now += chance.randrange(60)
        start = now + int(chance.expovariate(1 / 1800))
        end = start + 1 + int(chance.expovariate(1 / 7200))
        status = chance.choices((0, 1, 271, -11), (85, 9, 3, 3))[0]
        yield id, chance.randrange(300), 1 << chance.randrange(6), now, start, end, status


def accounting_log(jobs: int) -> Iterator[str]:
    """Torque's Q, S and E records, in the order of their times."""
    pending: list[tuple[int, str]] = []
    for id, user, cpus, submit, start, end, status in _workload(jobs):
        facts = (
            f"user=u{user} group=g{user % 20} account=a{user % 50} jobname=run-{id}.sh queue=batch "
            f"ctime={submit} qtime={submit} etime={submit} start={start} owner=u{user}@login "
            f"exec_host=n{id % 500}/0-{cpus - 1} Resource_List.neednodes=1:ppn={cpus} "
            f"Resource_List.nodect=1 Resource_List.nodes=1:ppn={cpus} Resource_List.pmem=2500mb "
            "Resource_List.walltime=24:00:00"
        )
        hours, seconds = divmod(end - start, 3600)
        used = (
            f"session={id % 65536} total_execution_slots={cpus} unique_node_count=1 end={end} "
            f"Exit_status={status} resources_used.cput={(end - start) * cpus // 2} "
            f"resources_used.mem={id * 7919 % 9_000_000}kb resources_used.vmem=24231048kb "
            f"resources_used.walltime={hours:02}:{seconds // 60:02}:{seconds % 60:02}"
        )
        for at, kind, text in (
            (submit, "Q", "queue=batch"),
            (start, "S", facts),
            (end, "E", f"{facts} {used}"),
        ):
            stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(at))
            heapq.heappush(pending, (at, f"{stamp};{kind};{id}.server;{text}\n"))
        while pending and pending[0][0] < submit:
            yield heapq.heappop(pending)[1]
    yield from (line for _, line in sorted(pending))


def sacct_output(jobs: int) -> Iterator[str]:
    yield "JobID|User|Account|Partition|JobName|Submit|Start|End|State|ExitCode|AllocCPUS|ReqMem\n"
    for id, user, cpus, *times, status in _workload(jobs):
        stamps = "|".join(time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at)) for at in times)
        ending = "FAILED|1:0" if status else "COMPLETED|0:0"
        yield f"{id}|u{user}|a{user % 50}|batch|run-{id}|{stamps}|{ending}|{cpus}|4G\n"
