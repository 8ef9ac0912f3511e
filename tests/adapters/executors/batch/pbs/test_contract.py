import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.batch.pbs import EXECUTOR
from tests.adapters.executors import contract


@pytest.fixture(autouse=True)
def _site(describe, monkeypatch):
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=describe()))


class TestPbsExecutor(contract.ExecutorContract):
    make_executor = EXECUTOR
