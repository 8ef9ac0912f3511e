"""Distributed jobs, against the upstream definitions of their kinds."""

import asyncio

import pytest
from msgspec.structs import replace

from jobledger import JobSpec
from jobledger.adapters.executors.kubernetes import credentials, kinds, settings
from jobledger.adapters.formats.reading import read_file
from tests.adapters.executors.kubernetes.operators import condition
from tests.adapters.executors.kubernetes.waiting import end, text

pytestmark = pytest.mark.xdist_group("kubernetes")

TORCH = {"framework": "pytorch", "roles": {"master": {}, "worker": {"replicas": 2}}}


def test_a_tfjob_has_each_roles_needs_and_its_chiefs_output(ledger, site, kubeflow, workdir):
    (workdir / "train.sh").write_text('echo "$TF_CONFIG $RATE"')
    site()
    roles = {
        "ps": {"command": "echo serving; sleep 600", "cpus": 0.5, "image": "ps:1"},
        "worker": {"replicas": 2, "cpus": 4, "memory": "8gb", "gpus": 1},
    }
    job = end(
        ledger, framework="tensorflow", roles=roles, command="sleep 0.3; sh train.sh",
        inputs="train.sh", env={"RATE": "0.1"}, walltime="1h",
    )  # fmt: skip
    assert text(ledger, job) == '{"task": {"type": "worker", "index": 0}} 0.1\n'
    assert text(ledger, job, "stderr").splitlines() == [
        "[ps-0] serving",
        '[worker-1] {"task": {"type": "worker", "index": 1}} 0.1',
    ]
    [made] = kubeflow.workloads.values()
    ps, worker = (made["spec"]["tfReplicaSpecs"][role] for role in ("PS", "Worker"))
    [serving], [working] = (role["template"]["spec"]["containers"] for role in (ps, worker))
    assert (ps["replicas"], serving["image"]) == (1, "ps:1")
    assert serving["resources"]["requests"] == {"cpu": "500m"}
    assert (worker["replicas"], working["image"]) == (2, "debian:12")
    assert working["resources"]["limits"] == {"memory": str(8 << 30), "nvidia.com/gpu": "1"}
    assert (job.state, kubeflow.all("TFJob", "Secret")) == ("succeeded", [])


@pytest.mark.parametrize("options", [{}, {"runtime": "torch"}], ids=["PyTorchJob", "TrainJob"])
def test_one_failing_replica_fails_the_attempt_and_is_named(ledger, site, kubeflow, options):
    site(**options)
    job = end(ledger, **TORCH, command='[ $RANK = 2 ] || sleep 600; echo "no data" >&2; exit 3')
    replica = "node-2" if options else "worker-1"
    assert (job.cause, job.exit_code) == ("exit-code", 3)
    assert job.message == f"{replica}: exited with status 3"
    assert text(ledger, job, "stderr") == f"[{replica}] no data\n"
    assert all(each.has_ended for each in kubeflow.kubelet.containers.values())


def test_a_trainjob_runs_in_its_sandbox(ledger, site, kubeflow, workdir):
    (workdir / "train.sh").write_text('echo "$RANK of $WORLD_SIZE $1"')
    site(runtime="torch", service_account="trainer")
    job = end(ledger, **TORCH, command=["sh", "train.sh", "$(RANK)"], inputs="train.sh")
    assert (job.state, text(ledger, job)) == ("succeeded", "0 of 3 $(RANK)\n")
    [made] = kubeflow.workloads.values()
    assert (made["kind"], made["spec"]["runtimeRef"]["name"]) == ("TrainJob", "torch")
    unlike = {"master": {}, "worker": {"gpus": 1}}
    assert "all alike" in end(ledger, framework="pytorch", roles=unlike, command="true").message


def test_a_condition_counts_only_while_it_is_true(ledger, site, kubeflow, eventually):
    kubeflow.concludes = False
    site()
    job = ledger.submit(JobSpec(**TORCH, command="true", site="k8s"))
    eventually(lambda: [p["status"]["phase"] for p in kubeflow.all("Pod")] == ["Succeeded"] * 3)
    [made] = kubeflow.workloads.values()
    kubeflow.set_conditions("PyTorchJob", made, [condition("Failed", "False")])
    with pytest.raises(TimeoutError):
        ledger.wait(job.id, timeout=0.5)
    backwards = [condition("Succeeded"), condition("Running"), condition("Failed", "False")]
    kubeflow.set_conditions("PyTorchJob", made, backwards)
    assert ledger.wait(job.id, timeout=30)[0].state == "succeeded"


def test_every_manifest_of_the_corpus_is_accepted_again(ledger, site, kubeflow, shared, eventually):
    """No pod is made or run: these name other people's commands."""
    kubeflow.kinds, kubeflow.runs = [], False
    site()
    files = sorted((shared / "corpus/kubeflow").glob("*.yaml"))
    ledger.submit_many([replace(read_file(file).specs[0], sites=("k8s",)) for file in files])
    eventually(lambda: len(kubeflow.all("TFJob", "PyTorchJob")) == len(files))
    [elastic] = (job for job in kubeflow.all("PyTorchJob") if "elasticPolicy" in job["spec"])
    assert elastic["spec"]["elasticPolicy"]["maxReplicas"] == 3


def test_what_a_manifest_adds_reaches_the_cluster(ledger, site, kubeflow, workdir):
    (workdir / "job.yaml").write_text("""
apiVersion: kubeflow.org/v1beta1
kind: PyTorchJob
metadata: {name: mine, labels: {kueue.x-k8s.io/queue-name: team}}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          tolerations: [{key: gpu, operator: Exists}]
          containers:
            - {name: main, image: "a:1", command: [echo], args: ["$(RANK)", "$$(RANK)", 0.10]}
""")
    site()
    job = ledger.submit(read_file("job.yaml").specs[0])
    ledger.wait(job.id, timeout=30)
    assert text(ledger, job) == "0 $(RANK) 0.10\n"
    [made] = kubeflow.workloads.values()
    assert made["apiVersion"] == "kubeflow.org/v1"
    assert made["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    assert made["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["tolerations"]


def test_a_malformed_template_fails_its_job_and_not_the_worker(ledger, site, kubeflow):
    site(node_selector="pool=gpu")
    spec = JobSpec(**TORCH, command="true").to_spec()
    roles = [replace(role, template='{"spec": {"nodeSelector": ["a"]}}') for role in spec.roles]
    [job] = ledger.wait(ledger.submit(replace(spec, roles=tuple(roles))).id, timeout=30)
    assert (job.cause, "malformed" in job.message) == ("submission", True)


def test_the_version_is_the_one_that_the_cluster_serves_of_that_kind(plane, cluster):
    plane.define_loosely("Notebook", "notebooks", "old.example.org", "v1")
    plane.define_loosely("TFJob", "tfjobs", "old.example.org", "v1beta2")

    async def versions():
        api = credentials.connect(settings.Settings())
        wanted = [
            kind._replace(group="old.example.org") for kind in (kinds.TF_JOB, kinds.TRAIN_JOB)
        ]
        found = [await api.served(kind) for kind in wanted]
        await api.close()
        return [kind and kind.version for kind in found]

    assert asyncio.run(versions()) == ["v1beta2", None]
