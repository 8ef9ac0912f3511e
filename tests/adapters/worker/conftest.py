import pytest

from jobledger import Ledger
from tests.adapters.executors.probe import Probe


class Intercepted:
    """A real port, whose syncs go through `intercept(sync, request)`."""

    def __init__(self, port, intercept):
        self._port, self._intercept = port, intercept

    def __getattr__(self, name):
        return getattr(self._port, name)

    def another(self):
        return Intercepted(self._port.another(), self._intercept)

    def sync(self, request):
        return self._intercept(self._port.sync, request)


@pytest.fixture
def intercepted_worker(ledger, tmp_path):
    """Makes a worker whose test can act at an exact point in its talk with the ledger."""

    def make(intercept, **options):
        port = Intercepted(ledger.port, intercept)
        return Ledger(port, str(tmp_path / "home")).worker(**options)

    return make


@pytest.fixture
def probe(workdir):
    watched = Probe(workdir)
    yield watched
    watched.open()
