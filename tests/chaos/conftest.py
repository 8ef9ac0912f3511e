import subprocess
import sys

import pytest

from chaos.rig import isolation
from tests.conftest import REPOSITORY, lacking


@pytest.fixture(scope="session")
def campaign(tmp_path_factory):
    """Runs a real one, and gives its process and the directory of its evidence."""
    if reason := isolation.obstacle():
        lacking(reason)

    def run(options):
        directory = tmp_path_factory.mktemp("evidence")
        command = [sys.executable, "-m", "chaos", "--keep", directory, *options.split()]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
        assert "Seed" in done.stdout, done.stderr
        return done, directory

    return run
