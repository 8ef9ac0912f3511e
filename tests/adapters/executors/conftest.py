import pytest

from jobledger import JobSpec

pytest.register_assert_rewrite("tests.adapters.executors.contract")


@pytest.fixture
def run(ledger):
    """Runs jobs to their ends, without retries, and gives their ids."""
    ledger.set_policy(infrastructure_retries=0)

    def run_all(*specs, slots=2):
        ids = [ledger.submit(JobSpec(**spec)).id for spec in specs]
        ledger.work(until_idle=True, slots=slots)
        return ids

    return run_all
