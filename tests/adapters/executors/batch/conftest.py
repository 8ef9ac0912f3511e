"""Modules that use these are in the xdist group `slurm`, so that there is one cluster."""

import pytest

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
