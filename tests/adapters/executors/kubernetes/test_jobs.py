"""Whole jobs, from a ledger through a worker to a real API server."""

import os
import random

import pytest

from jobledger import JobSpec
from jobledger.adapters.executors import tokens
from jobledger.domain.errors import BadInput, Refused
from tests.adapters.executors.kubernetes.waiting import end, text
from tests.adapters.executors.probe import Probe

pytestmark = pytest.mark.xdist_group("kubernetes")


def pod_of(cluster):
    [workload] = cluster.workloads.values()
    return workload["spec"]["template"]["spec"]


def test_a_job_larger_than_the_workers_machine_runs_and_leaves_nothing(ledger, site, cluster):
    worker = site(service_account="trainer", node_selector="pool=gpu", pull_secret="registry")
    assert (worker.capacity.cpus, worker.capacity.gpus) == (64, 16)
    job = end(ledger, command="echo $JOBLEDGER_JOB_ID; printf x", cpus=48, memory="512gb", gpus=8)
    assert (job.state, text(ledger, job)) == ("succeeded", f"{job.id}\nx")
    pod = pod_of(cluster)
    assert pod["containers"][0]["resources"] == {
        "requests": {"cpu": "48", "memory": str(512 << 30)},
        "limits": {"memory": str(512 << 30), "nvidia.com/gpu": "8"},
    }
    assert (pod["serviceAccountName"], pod["nodeSelector"]) == ("trainer", {"pool": "gpu"})
    assert not cluster.all("Job", "Secret")


def test_a_users_text_is_not_expanded(ledger, site):
    site()
    odd = "$(PATH) $$ $(A) é\u2028'\"`"
    command = ["/bin/sh", "-c", 'printf "%s|%s" "$1" "$B"', "sh", odd]
    assert text(ledger, end(ledger, command=command, env={"A": "a", "B": odd})) == f"{odd}|{odd}"


def test_merged_logs_are_the_jobs_stdout(ledger, site):
    site(logs="merged")
    job = end(ledger, command="echo out; sleep 0.1; echo err >&2")
    assert (text(ledger, job), text(ledger, job, "stderr")) == ("out\nerr\n", "")


def test_secrets_are_in_no_pod_and_no_event(ledger, site, cluster, monkeypatch):
    monkeypatch.setenv("JOBLEDGER_SECRET_MINE", "from-the-worker")
    monkeypatch.setenv("INHERITED", "from-the-submitter")
    body = {"metadata": {"name": "team"}, "stringData": {"key": "from-the-cluster"}}
    cluster.ask("POST", "Secret", body=body)
    site(**{"secret.Theirs": "team/key"})
    command = "echo $MINE $Theirs $INHERITED"
    job = end(ledger, command=command, secrets=["MINE", "Theirs"], inherit_env="INHERITED")
    assert text(ledger, job) == "from-the-worker from-the-cluster from-the-submitter\n"
    assert "from-the" not in str(cluster.workloads) + str(ledger.history(job.id))
    assert [secret["metadata"]["name"] for secret in cluster.all("Secret")] == ["team"]


def test_a_small_sandbox_reaches_the_pod_in_a_secret(ledger, site, cluster, workdir):
    (workdir / "code/lib").mkdir(parents=True)
    (workdir / "code/lib/é.txt").write_text("hello")
    (workdir / "code/run").write_text("#!/bin/sh\ncat lib/* > copy; cat copy")
    (workdir / "code/run").chmod(0o755)
    site()
    assert text(ledger, end(ledger, command="./run", inputs="code", chdir="code")) == "hello"
    assert not cluster.all("Secret")


def test_the_sites_storage_takes_files_both_ways(ledger, site, workdir, tmp_path):
    (workdir / "large").write_bytes(data := random.randbytes(2 << 20))
    (share := tmp_path / "share").mkdir()
    site(storage=f"nfs:files.example.org:{share}", storage_path=str(share))
    command = f"cp large copy; ln -s {workdir}/large link"
    job = end(ledger, command=command, inputs="large", outputs=["copy", "link"])
    copy, link = ledger.attempts(job.id)[0].files
    assert b"".join(ledger.port.read_file(copy.digest)) == data
    assert (link.digest, "leads out" in link.note) == (None, True)
    assert os.listdir(share / "jobledger") == []


def test_what_a_pod_cannot_do_is_refused_with_its_remedy(ledger, site, cluster, workdir):
    (workdir / "large").write_bytes(random.randbytes(1 << 20))
    site()
    for spec, words in [
        ({"command": "true", "outputs": "result"}, "storage and storage_path"),
        ({"command": "true", "inputs": "large"}, "pack to more than 900 KiB"),
        ({"function": "os:getpid"}, "not Python functions"),
        ({"command": "true", "stdout": "out"}, "redirect it"),
        ({"command": "true", "secrets": "ABSENT"}, "no secret ABSENT"),
    ]:
        assert words in end(ledger, **spec).message
    assert not cluster.workloads


def test_the_clusters_refusal_is_passed_on_and_leaves_no_secret(ledger, site, cluster):
    site(node_selector="not a key=x")
    job = end(ledger, command="true", inherit_env="PATH")
    assert (job.cause, "nodeSelector" in job.message) == ("submission", True)
    assert not cluster.all("Secret")


def test_volumes_and_a_key_vault_are_by_reference(ledger, site, cluster, plane, eventually):
    group = "secrets-store.csi.x-k8s.io"
    plane.define_loosely("SecretProviderClass", "secretproviderclasses", group, "v1")
    cluster.runs = False
    site(vault_tenant="t", vault_client="c", grace="0s", **{"secret.TOKEN": "vault:safe/token"})
    volumes = [
        {"kind": "nfs", "source": "files.example.org:/data", "mount": "/a", "read_only": True},
        {"kind": "pvc", "source": "claim", "mount": "/b"},
        {"kind": "azure", "source": "account/share", "mount": "/c", "secret": "vault:safe/key"},
    ]
    job = ledger.submit(JobSpec(command="true", volumes=volumes, secrets="TOKEN"))
    [pod] = eventually(lambda: cluster.all("Pod"))
    [provider] = cluster.all("SecretProviderClass")
    copies = {
        c["data"][0]["objectName"]: c["secretName"] for c in provider["spec"]["secretObjects"]
    }
    nfs, pvc, vault, azure = pod["spec"]["volumes"]
    assert nfs["nfs"] == {"server": "files.example.org", "path": "/data"}
    assert pvc["persistentVolumeClaim"] == {"claimName": "claim"}
    assert vault["csi"]["volumeAttributes"]["secretProviderClass"] == provider["metadata"]["name"]
    assert azure["csi"]["volumeAttributes"]["secretName"] == copies["key"]
    variable = pod["spec"]["containers"][0]["env"][-1]
    assert variable["valueFrom"]["secretKeyRef"]["name"] == copies["token"]
    ledger.cancel(job.id)
    eventually(lambda: not cluster.all())


def test_a_dead_workers_objects_go_and_a_live_ones_stay(
    ledger, site, cluster, cli, workdir, eventually
):
    site(works=False)
    ledger.set_policy(infrastructure_retries=1, backoff=0.01)
    probe, kept = Probe(workdir), Probe(workdir, "kept")
    dying = cli.start("worker", "--site", "k8s", "--slots", 1)
    job = ledger.submit(JobSpec(command=probe.command, site="k8s"))
    [first] = eventually(probe.runs)
    cli.start("worker", "--site", "k8s", "--slots", 1)
    other = ledger.submit(JobSpec(command=kept.command, site="k8s"))
    eventually(kept.runs)
    dying.kill()
    dying.wait()
    site()
    eventually(lambda: len(probe.runs()) == 2 and first not in probe.alive())
    probe.open()
    kept.open()
    done = ledger.wait(job.id, other.id, timeout=30)
    assert [(each.state, each.attempt) for each in done] == [("succeeded", 2), ("succeeded", 1)]
    assert not cluster.all("Job")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"namespase": "a"}, "did you mean namespace"),
        ({"context": "other"}, "'other' not found"),
        ({"namespace": "default"}, "forbidden"),
        ({"storage": "pvc:claim"}, "go together"),
    ],
)
def test_a_worker_that_cannot_work_says_why_at_once(ledger, site, options, words):
    site(works=False, **options)
    with pytest.raises((BadInput, Refused), match=words):
        ledger.work(site="k8s", until_idle=True)


def test_a_token_names_one_attempt_of_one_ledger():
    token = tokens.token("ledger", ("42[7]", 3))
    assert tokens.attempt_of("ledger", token) == ("42[7]", 3)
    assert tokens.attempt_of("another", token) is None
    longest = tokens.token("ledger", ("999999999[999999999]", 9999))
    assert len(f"{longest}-evaluator-9999") <= 63


def test_site_check_asks_for_an_output_file_only_where_there_is_storage(ledger, site, tmp_path):
    storage = {"storage": f"nfs:files:{tmp_path}", "storage_path": str(tmp_path)}
    for id, options in enumerate(({}, storage), 1):
        site(works=False, **options)
        assert not [each for each in ledger.check_site("k8s") if each.result == "fault"]
        files = [each.role for each in ledger.attempt(id).outcome.files]
        assert ("output" in files) == bool(options)
