"""Workers played by hand, so that a test chooses every report and when it arrives."""

import pytest

from jobledger.adapters.client.context import identity
from jobledger.domain.capacity import Resources
from jobledger.domain.job.events import NO_OUTCOME, Cause
from jobledger.domain.job.reports import End, Start
from jobledger.domain.job.spec import Array, Dependency, Spec
from jobledger.domain.matching import Room
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import SiteChange, Sync


class Puppet:
    def __init__(self, port, cpus=8, user=None, only=None, site="local", node="node1", **more):
        self.port, self.cpus, self.batch = port, cpus, 0
        capacity = Resources(cpus, 1 << 30, 0)
        joined = WorkerJoined(site, user or identity()[0], node, 1, capacity, only, **more)
        self.name = port.join(joined).worker

    def sync(self, *reports, **fields):
        self.batch += 1
        return self.port.sync(Sync(self.name, self.batch, list(reports), **fields))

    def orders(self, cpus=None):
        return self.sync(room=Room(Resources(cpus or self.cpus, 1 << 30, 0))).orders

    def claim(self, cpus=None):
        return [order.job for order in self.orders(cpus)]

    def start(self, id, attempt=1):
        return self.sync(Start(id, attempt, self.port.now()))

    def end(self, id, attempt=1, cause=None, outcome=NO_OUTCOME, **fields):
        now = self.port.now()
        return self.sync(End(id, attempt, now, now, outcome, cause and Cause(cause)), **fields)

    def leave(self):
        self.port.leave(self.name, "told to")


@pytest.fixture
def puppet():
    return Puppet


@pytest.fixture
def worker(ledger):
    return Puppet(ledger.port)


@pytest.fixture
def submit(ledger):
    """Submits a job, and gives its id."""

    def store(array=None, after=None, key=None, command=("true",), **fields):
        array, after = array and Array.parse(array), Dependency.parse(after) if after else ()
        return ledger.submit(Spec(command=command, array=array, after=after, **fields), key=key).id

    return store


@pytest.fixture
def everyone(ledger):
    """Site `local` runs anybody's jobs."""
    ledger.port.set_site(SiteChange("local", allow=("*",)))


@pytest.fixture
def reasons(ledger):
    """What `why` says of a job, by code."""
    return lambda id, **past: {r.code: r.message for r in ledger.why(id, **past).reasons}


@pytest.fixture
def story(ledger):
    """A job's event types, without `job.` in front."""
    return lambda id: [event.type.removeprefix("job.") for event in ledger.history(id)]


@pytest.fixture
def silence(ledger, sql):
    """Makes it seem that a worker was last heard some seconds earlier, and lets that be noticed."""

    def age(worker, seconds):
        sql(
            "UPDATE jobledger.leases SET seen_at = seen_at - %s WHERE worker = %s",
            [seconds * 1_000_000, worker.name],
        )
        ledger.port.tidy()

    return age
