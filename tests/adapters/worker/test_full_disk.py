"""A worker whose own disk is full. It is a real one, in a mount namespace of the worker's."""

import os
from contextlib import suppress
from pathlib import Path
from subprocess import Popen

import pytest

from chaos.rig import isolation
from jobledger import JobSpec
from tests.conftest import lacking

JOBS = """
import os, sys

def fill(names=False):
    try:
        with open(os.environ["SMALL"] + "/ballast", "wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
    except OSError:
        for n in range(10**6 * names):
            try:
                os.mkdir(f"{os.environ['SMALL']}/ballast{n}")
            except OSError:
                return

def print_then_fill():
    print("kept")
    fill(names=True)

def fill_then_print():
    fill()
    print("lost")

def large_result():
    if os.environ["JOBLEDGER_ATTEMPT"] == "1":
        fill()
    return "x" * 10_000
"""
_MOUNT = 'mount -t tmpfs -o size=1m,nr_inodes=100 tmpfs "$JOBLEDGER_HOME" && exec "$@"'


@pytest.fixture
def empty_disk(ledger, cli, tmp_path):
    """Starts the worker, and gives the function that makes room on its disk again."""
    if reason := isolation.obstacle():
        lacking(reason)
    ledger.set_policy(backoff=0, infrastructure_retries=1)
    Path("filling.py").write_text(JOBS)
    (home := tmp_path / "small").mkdir()
    command = ["unshare", "-Urm", "sh", "-c", _MOUNT, "sh", *cli.argv("worker", "--slots", 1)]
    # The worker is root in its namespace.
    ledger.set_site("local", allow_owners=["*"])
    worker = Popen(command, env=os.environ | {"JOBLEDGER_HOME": str(home)})

    def empty():
        for path in Path(f"/proc/{worker.pid}/root{home}").glob("ballast*"):
            with suppress(FileNotFoundError):
                path.rmdir() if path.is_dir() else path.unlink()

    yield lambda **fields: ledger.submit(JobSpec(env={"SMALL": str(home)}, **fields)).id, empty
    worker.kill()
    worker.wait()


def notes(ledger, id):
    return [(file.role, file.note) for file in ledger.attempt(id).outcome.files]


def test_a_job_that_did_its_work_succeeds_and_lost_output_is_noted(ledger, cli, empty_disk):
    submit, empty = empty_disk
    lost = [("stdout", "some of it was lost on the worker: No space left on device")]

    [job] = ledger.wait(submit(function="filling:print_then_fill"), timeout=60)
    assert (job.state, ledger.logs(job.id)) == ("succeeded", b"kept\n")
    empty()

    [job] = ledger.wait(submit(function="filling:fill_then_print"), timeout=60)
    assert (job.state, notes(ledger, job.id)) == ("succeeded", lost)
    empty()
    [job] = ledger.wait(submit(function="builtins:print", args=["mine"]), timeout=60)
    assert ledger.logs(job.id) == b"mine\n"

    command = 'echo kept; sleep 0.5; cat /dev/zero >"$SMALL/ballast" 2>&-; seq 10000'
    [job] = ledger.wait(submit(command=command), timeout=60)
    assert (job.state, notes(ledger, job.id)) == ("succeeded", lost)
    shown = cli("logs", job.id)
    assert shown.stdout.startswith("kept\n")
    assert "some of it was lost" in shown.stderr


def test_it_claims_nothing_until_it_has_room_again(ledger, empty_disk, eventually, sql):
    submit, empty = empty_disk
    id = submit(function="filling:large_result")
    eventually(lambda: [each.cause for each in ledger.attempts(id)][:1] == ["staging"])
    [(before,)] = sql("SELECT renewals FROM jobledger.leases")
    eventually(lambda: sql("SELECT renewals FROM jobledger.leases")[0][0] > before + 1)
    assert (ledger.job(id).state, ledger.job(id).attempt) == ("waiting", 1)
    empty()
    ledger.wait(id, timeout=60)
    assert ledger.result(id) == "x" * 10_000
