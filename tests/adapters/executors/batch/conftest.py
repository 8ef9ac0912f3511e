"""Modules that use these are in the xdist group `slurm`, so that there is one cluster."""

import pytest

from jobledger.domain.site.description import Description, with_directory
from tests.adapters.executors.batch import daemons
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
        return Description("slurm", options, directories=scratch)

    return described
