import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.batch.slurm import EXECUTOR
from tests.adapters.executors import contract

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture(autouse=True, params=["direct", "ssh"])
def _site(request, describe, monkeypatch):
    described = describe(over_ssh=request.param == "ssh")
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=described))


class TestSlurmExecutor(contract.ExecutorContract):
    make_executor = EXECUTOR
