"""The test's cluster keeps stdout and stderr apart and tells of signals, which few real ones do."""

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.kubernetes.plugin import EXECUTOR
from jobledger.domain.job.reports import Return
from jobledger.domain.site.description import Description
from tests.adapters.executors import contract

pytestmark = pytest.mark.xdist_group("kubernetes")


@pytest.fixture(autouse=True)
def _site(cluster, monkeypatch):
    described = Description("kubernetes", {"image": "debian:12", "grace": "1s"})
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=described))


class TestKubernetesExecutor(contract.ExecutorContract):
    make_executor = EXECUTOR

    def test_a_withdrawal_takes_back_a_pod_that_has_no_node(self, bench, cluster):
        cluster.schedules = False
        bench.start("true")
        bench.until(lambda: cluster.all("Pod"))
        bench.executor.withdraw("closing time")
        [returned] = bench.until(lambda: bench.heard(Return))
        assert returned.reason == "closing time"
        assert not cluster.all()
