"""The wheel, installed outside the checkout, runs a job on a private server."""

import os
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
SYSTEM_PYTHON = "/usr/bin/python3"


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def interpreter():
    """Root's own Python may be where no other user can reach it."""
    if os.geteuid() == 0 and os.path.exists(SYSTEM_PYTHON):
        is_new_enough = "import sys; print(sys.version_info >= (3, 11))"
        if run(SYSTEM_PYTHON, "-c", is_new_enough) == "True\n":
            return SYSTEM_PYTHON
    return sys.executable


@pytest.fixture(scope="module")
def installed():
    """A virtual environment that every user can read, unlike pytest's own directories."""
    with tempfile.TemporaryDirectory(prefix="jobledger-wheel-") as directory:
        os.chmod(directory, 0o755)
        pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
        run(*pip, "wheel", "--no-deps", "--wheel-dir", directory, REPOSITORY)
        [wheel] = Path(directory).glob("*.whl")
        venv = Path(directory, "venv")
        run(interpreter(), "-m", "venv", "--without-pip", venv, umask=0o022)
        run(*pip, "--python", venv / "bin/python", "install", "--no-compile", wheel, umask=0o022)
        yield venv


def run_a_job(venv, user=None):
    # `make` may have put PostgreSQL inside the checkout's environment.
    path = f"{os.environ['PATH']}:{sys.prefix}/postgresql/bin"
    with tempfile.TemporaryDirectory(prefix="jobledger-user-") as home:
        options = {"cwd": home, "env": {"HOME": home, "PATH": path}}
        if user:
            os.chown(home, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            look = "from jobledger.store import programs; programs.find()"
            try:
                subprocess.run([venv / "bin/python", "-c", "pass"], check=True, **options)
            except PermissionError:
                pytest.skip(f"{user.pw_name} cannot reach any Python 3.11")
            found = subprocess.run(
                [venv / "bin/python", "-c", look], capture_output=True, **options
            )
            if b"is not installed" in found.stderr:
                pytest.skip(f"{user.pw_name} cannot reach PostgreSQL's programs")
        try:
            return run(venv / "bin/jobledger", "run", "--", "echo", "hi", **options)
        finally:
            run(venv / "bin/jobledger", "db", "stop", **options)


def test_the_wheel_runs_a_job(installed):
    assert run_a_job(installed) == "hi\n"
    assert list(installed.glob("lib/*/site-packages/jobledger/py.typed"))


@pytest.mark.skipif(os.geteuid() != 0, reason="the other test ran as an ordinary user")
def test_the_wheel_runs_a_job_as_an_ordinary_user(installed):
    assert run_a_job(installed, pwd.getpwnam("nobody")) == "hi\n"
