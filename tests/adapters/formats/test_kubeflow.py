import json

import pytest

from jobledger.adapters.formats.reading import read_file
from jobledger.domain.errors import BadInput

MANIFEST = """\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: mnist, labels: {team: 007}}
spec:
  runPolicy: {activeDeadlineSeconds: 60, backoffLimit: 2, schedulingPolicy: {minAvailable: 3}}
  tfReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          nodeSelector: {pool: gpu}
          containers:
            - {name: proxy, image: "proxy:1"}
            - name: tensorflow
              image: mnist:1.10
              command: [python, é.py]
              args: [--rate, 0.10]
              env:
                - {name: MODE, value: no}
                - {name: KEY, valueFrom: {secretKeyRef: {name: team, key: key}}}
              resources:
                requests: {cpu: 500m, memory: 1G}
                limits: {memory: 2Gi, nvidia.com/gpu: 1}
"""


@pytest.fixture
def read(workdir):
    def read_text(text):
        (workdir / "job.yaml").write_bytes(text.encode())
        return read_file("job.yaml")

    return read_text


def test_a_manifest_is_a_job_and_the_rest_is_kept(read):
    reading = read(MANIFEST)
    [spec], [role] = reading.specs, reading.specs[0].roles
    assert (spec.name, spec.framework, spec.labels) == ("mnist", "tensorflow", {"team": "007"})
    assert (spec.cpus, spec.memory, spec.gpus) == (2, 6 << 30, 3)
    assert (spec.walltime, spec.retries, reading.warnings) == (60, 2, [])
    assert (role.name, role.image, role.env) == ("worker", "mnist:1.10", {"MODE": "no"})
    assert role.command == ("python", "é.py", "--rate", "0.10")
    pod = json.loads(role.template)["spec"]
    own, proxy = pod["containers"]
    assert (pod["nodeSelector"], proxy["name"]) == ({"pool": "gpu"}, "proxy")
    assert [entry["name"] for entry in own["env"]] == ["KEY"]
    assert json.loads(spec.operator_settings)["runPolicy"] == {
        "schedulingPolicy": {"minAvailable": 3}
    }


def test_line_ends_a_mark_and_a_list_change_nothing(read):
    listed = "apiVersion: v1\nkind: List\nitems:\n- " + MANIFEST.replace("\n", "\n  ")
    for text in ("\ufeff" + MANIFEST.replace("\n", "\r\n"), f"---\n\n{MANIFEST}---\n", listed):
        assert read(text).specs == read(MANIFEST).specs


def test_what_is_not_used_is_named_with_its_line(read):
    secret = "---\napiVersion: v1\nkind: Secret\nstringData: {key: hunter2}\n"
    reading = read(f"{MANIFEST}      restartPolicy: OnFailure\n  novelty: 1\n{secret}")
    assert [warning.split(" is ")[0] for warning in reading.warnings] == [
        "job.yaml:24: restartPolicy",
        "job.yaml:25: novelty",
        "job.yaml:28: this Secret",
    ]
    assert "hunter2" not in str(reading)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("replicas: 3", "replicas: many", ":8: replicas must be a whole number"),
        ("replicas: 3", "replica: 3", ":8: a replica spec has no field 'replica'"),
        ("replicas: 3", "replicas: {{ .Values.n }}", ":8: .* placeholder"),
        ("memory: 2Gi", "memory: 2GB", ":23: memory: '2GB' is not a quantity"),
        ("Worker:", "Launcher:", ":6: a tensorflow job needs a role named worker"),
        ("kind: TFJob", "kind: MPIJob", ":2: MPIJob is not read"),
        ("tfReplicaSpecs", "TFReplicaSpecs", ":6: write tfReplicaSpecs"),
        ("[python, é.py]", "python é.py", ":16: command must be a list"),
        ("mnist:1.10", "<your image>", ":15: <your image> is a template's placeholder"),
        ("é.py", '"\\ud800"', "is not Unicode text"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_line(read, old, new, error):
    with pytest.raises(BadInput, match=error):
        read(MANIFEST.replace(old, new))


def test_a_job_that_holds_a_manifest_is_not_one(read):
    native = "command: |\n  kubectl apply -f - <<END\n  " + MANIFEST.replace("\n", "\n  ")
    assert read(native).format == "native"
    assert (
        read(f"#!/bin/sh\n#SBATCH -n 1\nkubectl apply -f - <<END\n{MANIFEST}END").format == "slurm"
    )
