"""A worker on another network, with a site's token and nothing else."""

import hashlib
import os
import subprocess
from collections import Counter

import psycopg
import pytest

from jobledger import JobSpec
from tests.conftest import Cli, Served, lacking, tool


class Host(Cli):
    """Network and mount namespaces of the test's own, in which commands run."""

    def __init__(self, *unshare):
        super().__init__()
        self._tools = os.path.dirname(tool("ip"))
        holder = [*unshare, "--net", "--mount", "sh", "-c", "echo; exec cat"]
        self._started.append(subprocess.Popen(holder, stdin=-1, stdout=-1, stderr=-1, text=True))
        if not self._started[0].stdout.readline():
            lacking(f"cannot make namespaces: {self._started[0].stderr.read()}")
        self.pid = self._started[0].pid
        self.enter = ["nsenter", f"--target={self.pid}", "-U", "-n", "-m", "--preserve-credentials"]

    def argv(self, *args):
        return [*self.enter, *super().argv(*args)]

    def sh(self, line):
        """What went wrong, if anything did."""
        command, env = [*self.enter, "sh", "-ec", line], {"PATH": f"{self._tools}:{os.defpath}"}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.returncode and done.stderr


@pytest.fixture
def hosts(db, workdir):
    """Two, joined by a cable. The far one cannot see the database's socket or the user's files."""
    tool("unshare"), tool("nsenter")
    near = Host("unshare", "--map-root-user")
    far = Host(*near.enter, "unshare")
    try:
        if failure := near.sh(f"ip link add cable type veth peer name cable netns {far.pid}"):
            lacking(f"cannot make a veth pair: {failure}")
        for n, host in enumerate((near, far), 1):
            assert not host.sh(f"ip address add 192.0.2.{n}/30 dev cable; ip link set cable up")
        for hidden in (psycopg.conninfo.conninfo_to_dict(db)["host"], workdir):
            assert not far.sh(f"mount -t tmpfs none '{hidden}'")
        yield near, far
    finally:
        far.close()
        near.close()


def test_jobs_end_once_with_their_files_through_a_cut_link_and_a_killed_server(
    hosts, ledger, db, workdir, tmp_path, eventually
):
    near, far = hosts
    served = Served(near, "--host", "192.0.2.1")
    ledger.set_policy(stall_after=2, lost_after=600)
    token = ledger.create_token("nodes", "worker", site="local").token
    env = served.env(token) | {"JOBLEDGER_HOME": str(tmp_path / "far")}
    assert "cannot reach the ledger" in far("list", "--db", db, env=env, status=3).stderr
    assert "has the role worker" in far("list", env=env, status=1).stderr

    inputs, runs = {}, tmp_path / "runs"

    def submit(gate, count):
        """Jobs that note that they run, and copy their input once the gate is there."""
        line = f"""echo $JOBLEDGER_JOB_ID >>{runs}; echo before
            until [ -e {tmp_path / gate} ]; do sleep 0.05; done
            cp in.bin out.bin; sha256sum <in.bin; touch {tmp_path}/done$JOBLEDGER_JOB_ID"""
        for n in range(count):
            # Large files and small ones travel in different ways.
            (workdir / "in.bin").write_bytes(data := os.urandom(100 if n % 2 else 6 << 20))
            inputs[ledger.submit(JobSpec(command=line, inputs="in.bin", outputs="out.bin")).id] = (
                data
            )

    def states():
        ledger.port.tidy()
        return ledger.counts()

    submit("cut", 4)
    with open(tmp_path / "said", "w") as said:
        worker = far.start("worker", "--slots", 2, env=env, stderr=said)
    eventually(lambda: states() == {"running": 2, "waiting": 2})
    assert eventually(lambda: ledger.logs(1)) == b"before\n"

    # Two jobs end while the link is down, and it stays down until the worker has given up on it.
    assert not near.sh("ip link set cable down")
    (tmp_path / "cut").touch()
    eventually(lambda: len(list(tmp_path.glob("done*"))) == 2)
    eventually(lambda: "trying again" in (tmp_path / "said").read_text(), 60)
    assert states() == {"stalled": 2, "waiting": 2}
    assert not near.sh("ip link set cable up")
    eventually(lambda: states() == {"succeeded": 4}, 60)

    # Two more end while there is no server.
    submit("killed", 4)
    eventually(lambda: states() == {"succeeded": 4, "running": 2, "waiting": 2})
    served.process.kill()
    served.process.wait()
    (tmp_path / "killed").touch()
    eventually(lambda: len(list(tmp_path.glob("done*"))) == 6)
    served.start()
    eventually(lambda: states() == {"succeeded": 8})

    # And the server dies at no moment in particular, among short jobs and their transfers.
    submit("killed", 12)
    eventually(lambda: ledger.count(state="succeeded") > 10)
    served.process.kill()
    served.process.wait()
    served.start()
    eventually(lambda: states() == {"succeeded": 20})

    assert Counter(runs.read_text().split()) == dict.fromkeys(inputs, 1)
    for id, data in inputs.items():
        assert ledger.output(id, "out.bin") == data
        assert ledger.logs(id).decode() == f"before\n{hashlib.sha256(data).hexdigest()}  -\n"
        types = Counter(event.type for event in ledger.history(id))
        assert (types["job.started"], types["job.succeeded"], types["job.attempt-failed"]) == (
            1,
            1,
            0,
        )
    assert "job.revived" in [event.type for event in ledger.history(1)]
    assert [event.actor for event in ledger.audit(type="worker.joined")] == ["nodes"]
    worker.terminate()
    assert worker.wait(30) == 0
    assert ledger.port.workers() == []
    assert ledger.verify().ok
