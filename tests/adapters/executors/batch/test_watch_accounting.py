"""`watch` and `import` on a real Slurm with accounting, in either order.

slurmdbd listens on every address, so this runs only in a network namespace of its own:

    unshare -n sh -c 'ip link set lo up; ip address add 127.0.0.2/8 dev lo; pytest THIS_FILE'
"""

import shutil
import socket
import time

import pytest

from jobledger.adapters.histories.slurm.parsable import FIELDS
from tests.adapters.executors.batch import daemons

_DBD = """\
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={home}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
_ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass={home}/munge.socket
MinJobAge=2
"""


class Accounted(daemons.Slurm):
    def start_controller(self):
        home = self.home
        data = ("--no-defaults", "--user=root", f"--datadir={home}/db")
        (home / "db").mkdir()
        self._start("mariadbd", *data, "--skip-grant-tables", f"--socket={home}/db.socket",
                    "--bind-address=127.0.0.1", f"--pid-file={home}/db.pid")  # fmt: skip
        self._await((home / "db.socket").exists)
        (home / "slurmdbd.conf").write_text(_DBD.format(home=home))
        (home / "slurmdbd.conf").chmod(0o600)
        self.conf.write_text(self.conf.read_text() + _ACCOUNTING.format(home=home))
        self._start("slurmdbd", "-D")
        self._await(lambda: "Cluster" in self.run("sacctmgr", "show", "cluster", check=False))
        super().start_controller()


@pytest.fixture
def accounted(tmp_path_factory, monkeypatch):
    if daemons.lack() or not all(
        shutil.which(p, path=daemons.PATH) for p in ("slurmdbd", "mariadbd")
    ):
        pytest.skip("it needs root, Slurm, slurmdbd and MariaDB")
    if [name for _, name in socket.if_nameindex()] != ["lo"] or not _has_second_address():
        pytest.skip("it needs a network namespace of its own")
    running = Accounted(tmp_path_factory.mktemp("slurm"))
    monkeypatch.setenv("SLURM_CONF", str(running.conf))
    try:
        running.start()
        yield running
    finally:
        running.stop()


def _has_second_address():
    with open("/proc/net/fib_trie") as addresses:
        return "127.0.0.2" in addresses.read()


def summary(ledger, site):
    return {
        job.native_id: (
            job.state, job.exit_code, job.owner, job.submitted_at, job.started_at, job.ended_at,
            [(each.state, each.started_at, each.ended_at) for each in ledger.attempts(job.id)],
        )
        for job in ledger.jobs(site=site)
    }, ledger.count(site=site)  # fmt: skip


def test_they_merge_in_either_order(accounted, ledger, workdir, eventually):
    slurm = accounted

    def sbatch(code, *options):
        return slurm.run("sbatch", "--parsable", "-o/dev/null", *options, "--wrap", code).strip()

    def state(id):
        return slurm.jobs().get(id, (None, None))[1]

    def sacct(site):
        command = ("env", "SLURM_TIME_FORMAT=%s", "sacct", "-aDP", f"--format={FIELDS}")
        # By their ids, or one that was held until it was cancelled would be left out.
        command += (f"--jobs={','.join(map(str, range(1, 9)))}",)
        output = eventually(lambda: "|allocation" not in (said := slurm.run(*command)) and said)
        (workdir / "sacct").write_text(output)
        return ledger.import_history("sacct", site=site)

    def watch():
        (workdir / "bin").mkdir(exist_ok=True)
        (workdir / "bin" / "sacct").write_text("#!/bin/sh\nexit 127\n")
        (workdir / "bin" / "sacct").chmod(0o755)
        ledger.watch_site("blind", once=True, options={"bin": str(workdir / "bin")})
        return ledger.watch_site("first", once=True)

    requeued, cancelled, held = sbatch("sleep 100"), sbatch("sleep 100"), sbatch("true", "-H")
    array = sbatch("sleep 1; exit $SLURM_ARRAY_TASK_ID", "--array=0-2")
    eventually(lambda: state(requeued) == state(cancelled) == "RUNNING")
    watch()
    sacct("second")
    eventually(lambda: state(f"{array}_2") in ("FAILED", None))
    slurm.run("scontrol", "requeue", requeued)
    slurm.run("scancel", cancelled, held)
    eventually(lambda: state(requeued) == "PENDING")
    watch()
    time.sleep(2)  # A node refuses a job in the second in which it killed it.
    slurm.run("scontrol", "update", f"job={requeued}", "starttime=now")
    eventually(lambda: state(requeued) == "RUNNING")
    watch()
    slurm.run("scancel", requeued)
    unseen = sbatch("exit 7")
    eventually(lambda: not slurm.jobs(), 120)
    eventually(lambda: watch() and ledger.count(site="first", state="failed") == 3)
    assert ledger.job(f"first:{unseen}").exit_code == 7
    assert len(ledger.attempts(f"first:{requeued}")) == 2
    assert watch().events == 0
    watched = summary(ledger, "first")
    assert watched[1] == len(watched[0]) == 7
    for site in ("first", "second", "blind", "alone"):
        sacct(site)
    ledger.watch_site("second", once=True)
    for site in ("first", "second", "blind", "alone"):
        assert summary(ledger, site) == watched, site
