"""`site check`, on this machine and on a real Slurm."""

import sys
from contextlib import closing

import pytest

from tests.conftest import Served

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture
def check(cli):
    def run(name, *options, status=1):
        found = cli.json("site check", name, *options, status=status)
        return {each["step"]: each for each in found}

    return run


@pytest.fixture
def hpc(ledger, slurm, workdir):
    def add(scratch=workdir, **options):
        options = {"poll": "0.2s"} | options
        ledger.add_site("hpc", executor="slurm", scratch=str(scratch), options=options)

    return add


def only_fault(found):
    [fault] = (each for each in found.values() if each["result"] == "fault")
    return fault["step"], f"{fault['message']} / {fault['remedy']}"


def test_the_local_site_passes(cli):
    said = cli("site", "check", "local").stdout
    assert "ok       job        job 1 ran, and its output came back" in said
    assert "To mend it: jobledger worker --site local" in said


def test_a_drained_site_and_bad_storage_are_both_found(ledger, check, workdir):
    (workdir / "file").touch()
    ledger.add_site("box", storage=str(workdir / "file" / "below"))
    ledger.drain_site("box", reason="new disks")
    found = check("box")
    assert "new disks" in found["state"]["message"] and "site open box" in found["state"]["remedy"]
    assert (found["job"]["result"], found["storage"]["result"]) == ("skipped", "fault")
    assert not ledger.count()


def test_a_cluster_with_pilots_passes_through_ssh(hpc, check, sshd, slurm, workdir):
    hpc(**sshd.options, pilots="1", python=sys.executable)
    found = check("hpc", status=0)
    assert [step for step, each in found.items() if each["result"] != "ok"] == ["workers"]
    assert "joined the ledger by JOBLEDGER_DB" in found["pilots"]["message"]
    assert not list(workdir.rglob("jl-check*"))


def test_a_queue_that_does_not_exist(hpc, check):
    hpc(queue="nowhere")
    step, said = only_fault(check("hpc"))
    assert step == "queue" and "nowhere" in said and "--option queue=" in said


def test_directives_that_the_scheduler_refuses(hpc, check):
    hpc(directives="--constraint=absent")
    step, said = only_fault(check("hpc"))
    assert step == "queue" and "--option directives=" in said


def test_a_job_that_never_starts_is_cancelled_at_the_time_out(hpc, check, slurm, eventually):
    hpc(queue="closed")
    step, said = only_fault(check("hpc", "--timeout", "3s"))
    assert step == "node" and "Partition" in said
    eventually(lambda: not slurm.jobs("pending"))


def test_a_login_that_is_refused(hpc, check, sshd):
    hpc(**sshd.options | {"ssh": "nobody@login"})
    step, said = only_fault(found := check("hpc"))
    assert step == "ssh" and "ssh-agent" in said and found["job"]["result"] == "skipped"


def test_a_spool_that_cannot_be_made(hpc, check, workdir):
    (workdir / "file").touch()
    hpc(scratch=workdir / "file")
    assert only_fault(check("hpc"))[0] == "spool"


def test_a_spool_that_the_node_does_not_see(hpc, check, workdir):
    (workdir / "bin").mkdir()
    # The job looks for its files under another path, as on a node that lacks the file system.
    sbatch = workdir / "bin" / "sbatch"
    sbatch.write_text(f'#!/bin/sh\nsed "s|{workdir}|{workdir}/absent|g" | /usr/bin/sbatch "$@"\n')
    sbatch.chmod(0o755)
    hpc(bin=str(workdir / "bin"))
    step, said = only_fault(check("hpc"))
    assert step == "node" and "--scratch" in said


def test_pilots_with_a_token_that_the_server_does_not_know(hpc, check, served, workdir):
    (workdir / "token").write_text("wrong")
    hpc(pilots="1", pilot_url=served.url, pilot_token_file=str(workdir / "token"))
    step, said = only_fault(check("hpc"))
    assert step == "pilots" and "token" in said.partition(" / ")[0]


def test_pilots_trust_a_private_authority_once_it_is_named(
    hpc, check, cli, ledger, certificate, workdir
):
    with closing(Served(cli, "--tls", *certificate)) as served:
        hpc(pilots="1", pilot_url=served.url, pilot_token_file=str(workdir / "token"))
        (workdir / "token").write_text(ledger.create_token("p", "worker", site="hpc").token)
        step, said = only_fault(check("hpc"))
        assert step == "pilots" and "--option pilot_ca_file=" in said
        cli("site", "set", "hpc", "--option", f"pilot_ca_file={certificate[0]}")
        assert f"joined the ledger by {served.url}" in check("hpc", status=0)["pilots"]["message"]


def test_a_kubernetes_site_whose_worker_cannot_start(ledger, check, workdir, monkeypatch):
    (workdir / "kubeconfig").write_text("{")
    monkeypatch.setenv("KUBECONFIG", str(workdir / "kubeconfig"))
    ledger.add_site("k8s", executor="kubernetes", options={"image": "busybox"})
    step, said = only_fault(found := check("k8s"))
    assert step == "job" and "kubeconfig is not valid YAML" in said and "ssh" not in found
    assert [job.state for job in ledger.jobs()] == ["cancelled"]
