"""Modules that use these are in the xdist group `slurm`, so that there is one cluster."""

import pytest

from jobledger import JobSpec
from jobledger.domain.site.description import Description, with_directory
from tests.adapters.executors.background import Background
from tests.adapters.executors.batch import daemons
from tests.adapters.executors.batch.stand_ins import StandIns
from tests.conftest import lacking


@pytest.fixture(scope="session")
def slurm_daemons(tmp_path_factory):
    if reason := daemons.lack():
        lacking(reason)
    running = daemons.Slurm(tmp_path_factory.mktemp("slurm"))
    try:
        running.start()
        yield running
    finally:
        running.stop()


@pytest.fixture
def slurm(slurm_daemons, monkeypatch):
    """Slurm's commands reach it, and its jobs are cancelled when the test ends."""
    monkeypatch.setenv("SLURM_CONF", str(slurm_daemons.conf))
    yield slurm_daemons
    slurm_daemons.clear()


@pytest.fixture(scope="session")
def sshd(slurm_daemons, tmp_path_factory):
    running = daemons.Sshd(tmp_path_factory.mktemp("sshd"), slurm_daemons.conf)
    try:
        running.start()
        yield running
    finally:
        running.stop()


@pytest.fixture
def describe(slurm, request, tmp_path):
    """Describes a site on the test Slurm, which polls often and has `tmp_path/scratch`."""

    def described(over_ssh=False, **options):
        options = {"poll": "0.2s", "submit_rate": "100", "lost_after": "2s"} | options
        options |= request.getfixturevalue("sshd").options if over_ssh else {}
        scratch = with_directory((), "scratch", str(tmp_path / "scratch"))
        return Description("slurm", options, resources={"matlab": 2}, directories=scratch)

    return described


@pytest.fixture
def hpc(ledger, describe):
    """Adds the site `hpc` with these options, and runs its worker until the test ends."""
    ledger.set_policy(infrastructure_retries=0)
    workers = Background(ledger)

    class Hpc:
        def add(self, **options):
            ledger.port.add_sites({"hpc": describe(**options)}, "root", True)
            return self

        def start(self):
            workers.start("hpc")

        def stop(self):
            workers.stop()

        def submit(self, command=None, **spec):
            if isinstance(command, str):
                command = ["sh", "-c", command]
            spec |= {"command": command} if command else {}
            return ledger.submit(JobSpec(site="hpc", **spec)).id

        def ended(self, id):
            ledger.wait(id, timeout=45)
            return ledger.job(id)

    yield (made := Hpc())
    made.stop()


@pytest.fixture
def stand_ins(tmp_path):
    return StandIns(tmp_path / "bin")


@pytest.fixture
def doomed(cli, stand_ins):
    """Starts a worker in a process of its own, whose id a stand-in can read."""

    def start():
        worker = cli.start("worker", "--site", "hpc")
        (stand_ins.directory / "pid").write_text(str(worker.pid))
        return worker

    return start


@pytest.fixture
def spooled(tmp_path):
    """Gives the names of all that is in the spool."""
    return lambda: [path.name for path in tmp_path.glob("scratch/*/*/*/*")]
