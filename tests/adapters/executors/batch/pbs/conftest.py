import pytest

from jobledger.domain.site.description import Description, with_directory
from tests.adapters.executors.batch.pbs import servers


@pytest.fixture
def pbs(tmp_path):
    server = servers.Server(servers.REAL) if servers.REAL else servers.Fake(tmp_path / "pbs")
    yield server
    server.close()


@pytest.fixture
def describe(pbs, tmp_path):
    """Describes a site on that server, which polls often and has `tmp_path/scratch`."""

    def described(**options):
        often = {"poll": "0.3s", "submit_rate": "100", "lost_after": "2s"}
        scratch = with_directory((), "scratch", str(tmp_path / "scratch"))
        return Description("pbs", often | pbs.options | options, directories=scratch)

    return described
