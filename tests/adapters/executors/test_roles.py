"""Distributed jobs as processes of this machine."""

import json
import sys

import pytest

from jobledger.adapters.formats.reading import read_file
from tests.adapters.executors.probe import Probe

RENDEZVOUS = """
import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
size = os.environ["WORLD_SIZE"]
if os.environ["RANK"] == "0":
    with socket.create_server(address) as server:
        print(sorted(server.accept()[0].recv(9).decode() for _ in range(int(size) - 1)))
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.02)
    peer.send(os.environ["RANK"].encode())
    print("sent")
"""


def streams(ledger, id):
    files = {file.role: file.digest for file in ledger.attempts(id)[-1].files}
    return [
        b"".join(ledger.port.read_file(files[role])).decode() if role in files else ""
        for role in ("stdout", "stderr")
    ]


def test_pytorch_replicas_meet_and_only_the_master_has_stdout(ledger, run):
    roles = {"worker": {"replicas": 2}, "master": {}}
    job = {"framework": "pytorch", "roles": roles, "command": [sys.executable, "-c", RENDEZVOUS]}
    [id] = run(job, slots=3)
    stdout, stderr = streams(ledger, id)
    assert (ledger.job(id).state, stdout) == ("succeeded", "['1', '2']\n")
    assert sorted(stderr.splitlines()) == ["[worker-0] sent", "[worker-1] sent"]


def test_parameter_servers_are_stopped_when_the_workers_finish(ledger, run, workdir):
    probe = Probe(workdir)
    late = """case $TF_CONFIG in *'"index": 1'*) sleep 0.5; touch late;; esac"""
    working = f'until [ -e job.marks ]; do sleep 0.02; done; {late}; echo "$TF_CONFIG"'
    roles = {"ps": {"command": probe.command}, "worker": {"replicas": 2, "command": working}}
    [id] = run({"framework": "tensorflow", "roles": roles}, slots=3)
    config = json.loads(streams(ledger, id)[0])
    assert config["task"] == {"type": "worker", "index": 0}
    assert len({*config["cluster"]["worker"], *config["cluster"]["ps"]}) == 3
    assert (ledger.job(id).state, probe.alive()) == ("succeeded", [])
    assert (workdir / "late").exists()


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("exit 3", ("exit-code", 3)),
        ("kill -9 $$", ("signal", None)),
        (["absent"], ("exit-code", 127)),
    ],
)
def test_one_failing_replica_fails_the_attempt(ledger, run, workdir, command, ending):
    probe = Probe(workdir)
    roles = {"master": {"command": probe.command}, "worker": {"command": command}}
    [id] = run({"framework": "pytorch", "roles": roles})
    assert (ledger.job(id).cause, ledger.job(id).exit_code) == ending
    assert "worker-0" in streams(ledger, id)[1]
    assert not probe.alive()


def test_a_walltime_ends_every_replica(ledger, run, workdir):
    probe = Probe(workdir)
    job = {"framework": "tensorflow", "roles": {"worker": {"replicas": 2}}, "walltime": 1}
    [id] = run(job | {"command": probe.command})
    assert (ledger.job(id).cause, len(probe.runs()), probe.alive()) == ("walltime", 2, [])


def test_an_image_is_never_ignored_silently(ledger, run):
    image = {"image": "debian:12"}
    command, function, bare = run(
        image | {"command": "true"}, image | {"function": "os:getpid"}, image
    )
    notice = "jobledger: this machine's own programs are used, not the image debian:12\n"
    assert streams(ledger, command)[1] == streams(ledger, function)[1] == notice
    assert "give it a command" in ledger.job(bare).message


def test_a_manifest_means_here_what_it_means_to_a_kubelet(ledger, workdir):
    container = {"name": "pytorch", "image": "a:1", "command": ["echo", "$(RANK) $$(RANK) $(NO)"]}
    replicas = {"Master": {"template": {"spec": {"containers": [container]}}}}
    manifest = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    manifest["spec"] = {"pytorchReplicaSpecs": replicas}
    (workdir / "plain.json").write_text(json.dumps(manifest))
    container["envFrom"] = [{"secretRef": {"name": "team"}}]
    (workdir / "secret.json").write_text(json.dumps(manifest))
    ledger.set_policy(infrastructure_retries=0)
    plain, secret = (ledger.submit(read_file(f"{n}.json").specs[0]) for n in ("plain", "secret"))
    ledger.work(until_idle=True)
    assert streams(ledger, plain.id)[0] == "0 $(RANK) $(NO)\n"
    assert "variables from the cluster" in ledger.job(secret.id).message
