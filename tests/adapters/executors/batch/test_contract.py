import time

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.batch.slurm import EXECUTOR
from jobledger.domain.job.reports import Queueing
from tests.adapters.executors import contract
from tests.adapters.executors.probe import Probe

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture(autouse=True, params=["direct", "ssh"])
def _site(request, describe, monkeypatch):
    described = describe(over_ssh=request.param == "ssh")
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=described))


class TestSlurmExecutor(contract.ExecutorContract):
    make_executor = EXECUTOR

    def test_an_adopted_attempt_has_the_times_at_which_it_ran(
        self, bench, ledger, slurm, workdir, eventually, monkeypatch
    ):
        probe, orders, first = Probe(workdir), [], bench.executor
        start = first.start
        monkeypatch.setattr(first, "start", lambda *given: (orders.append(given), start(*given)))
        bench.start(probe.command)
        [queued, *_] = bench.until(lambda: bench.heard(Queueing))
        first.hand_over()
        bench.close()
        eventually(probe.runs)
        opened_at = time.monotonic_ns() // 1000
        probe.open()
        eventually(lambda: slurm.jobs()[queued.native_id][1] == "COMPLETED")
        time.sleep(1)
        adopted_at = time.monotonic_ns() // 1000
        second = contract.Bench(EXECUTOR(first.cluster.workplace), ledger.port, eventually)
        try:
            second.executor.adopt(*orders[0])
            end = second.end()
        finally:
            second.close()
        assert end.started_at - 500_000 < opened_at < end.at < adopted_at
