import pytest

from jobledger import Ledger
from jobledger.domain.job.spec import Spec


@pytest.fixture
def grow(ledger):
    """Adds two events for each job."""
    return lambda jobs: ledger.submit_many([Spec(command=("true",), name="honest")] * jobs)


@pytest.fixture
def tamper(ledger, sql):
    """Runs a statement as a superuser who has switched the log's trigger off."""
    return lambda statement: sql(
        "SET session_replication_role = replica; SET search_path = jobledger; " + statement
    )


@pytest.fixture
def empty(server):
    """A second database, with no ledger in it."""
    url = server.create()
    with Ledger.open(url) as opened:
        yield opened
    server.drop(url)
