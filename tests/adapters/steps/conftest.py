import pytest

from tests.adapters.steps.runs import Runs
from tests.adapters.storage.conftest import _only_loopback, moto, s3  # noqa: F401
from tests.conftest import tool


@pytest.fixture
def run(ledger):
    ledger.set_policy(infrastructure_retries=0)
    return Runs(ledger)


@pytest.fixture
def on_host(run, ledger, workdir):
    """With the host's programs, and the test's directory for the bucket `b`."""
    tool("bwrap")
    return Runs(ledger, maps={"s3://b": str(workdir)}, on_host=True)
