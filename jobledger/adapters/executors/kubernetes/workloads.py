"""A job as the object that runs it: a Job, a TFJob, a PyTorchJob or a TrainJob."""

from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from jobledger.adapters.executors.kubernetes import kinds, naming
from jobledger.adapters.executors.kubernetes.api import Api
from jobledger.adapters.executors.kubernetes.kinds import Kind, Object
from jobledger.adapters.executors.kubernetes.picture import Picture
from jobledger.adapters.executors.kubernetes.settings import Settings
from jobledger.adapters.executors.kubernetes.templates import Parts, literal, template
from jobledger.domain.errors import Refused
from jobledger.domain.job import roles
from jobledger.domain.job.spec import Role, Spec

_DEFAULT_RUNTIME = "torch-distributed"
#: What Trainer's runtimes call their pods and the container in them.
_NODE = "node"
#: All that a TrainJob may change in its runtime's pods.
_PATCHABLE = (
    "affinity", "imagePullSecrets", "nodeSelector", "schedulingGates", "securityContext",
    "serviceAccountName", "terminationGracePeriodSeconds", "tolerations", "volumes",
)  # fmt: skip


class Workload(NamedTuple):
    spec: Object
    #: Empty so far, but it knows whom to look for.
    picture: Picture


def refuse_unfit(spec: Spec) -> None:
    """Raises `Refused` for what a pod cannot do as the job means it."""
    if spec.function is not None:
        raise Refused("a pod runs commands, not Python functions: use python -c or python -m")
    if spec.script is not None or (spec.origin and spec.origin.format == "jdl"):
        raise Refused("a scheduler's script or JDL cannot run in a pod: write a native job file")
    for name in ("stdin", "stdout", "stderr"):
        if getattr(spec, name) is not None:
            raise Refused(f"a pod's {name} cannot be a file: redirect it in the command")


async def choose(api: Api, spec: Spec, settings: Settings) -> Kind:
    if spec.framework == "tensorflow":
        wanted = [kinds.TF_JOB]
    elif spec.framework == "pytorch":
        wanted = [kinds.TRAIN_JOB] if settings.runtime else [kinds.PYTORCH_JOB, kinds.TRAIN_JOB]
    else:
        wanted = [kinds.JOB]
    for kind in wanted:
        if served := await api.served(kind):
            return served
    names = " or ".join(f"{kind.name} ({kind.group})" for kind in wanted)
    raise Refused(f"the cluster serves no {names}: install its Kubeflow operator")


def build(kind: Kind, parts: Parts) -> Workload:
    if kind == kinds.JOB:
        return _job(parts)
    return _train_job(parts) if kind.name == kinds.TRAIN_JOB.name else _replicated(kind, parts)


def metadata(spec: Spec) -> Object:
    """The labels and annotations of the manifest that it came from, such as a queue's name."""
    found: Object = json.decode(spec.operator_settings or "{}").get("metadata", {})
    return found


def _told(spec: Spec) -> Object:
    found: Object = json.decode(spec.operator_settings or "{}")
    found.pop("metadata", None)
    return found


def _job(parts: Parts) -> Workload:
    spec = parts.spec
    role = Role(naming.PLAIN, cpus=spec.cpus, memory=spec.memory, gpus=spec.gpus)
    # Retries are the ledger's, so that each is an attempt with a record.
    job = {"backoffLimit": 0, "template": template(parts, role, naming.PLAIN)}
    return Workload(job, Picture(f"{naming.PLAIN}-0", naming.PLAIN))


def _replicated(kind: Kind, parts: Parts) -> Workload:
    spec, framework = parts.spec, str(parts.spec.framework)
    found = _told(spec)
    # The pods must outlast the job, or their logs would go with them.
    found.setdefault("runPolicy", {})["cleanPodPolicy"] = "None"
    if kind.version != "v1":
        found |= found.pop("runPolicy")
    found["tfReplicaSpecs" if framework == "tensorflow" else "pytorchReplicaSpecs"] = {
        "PS" if role.name == "ps" else role.name.title(): {
            "replicas": role.replicas,
            "restartPolicy": "Never",
            # The operator finds its container by this name.
            "template": template(parts, role, framework),
        }
        for role in spec.roles
    }
    is_elastic = "elasticPolicy" in found or bool(found.get("enableDynamicWorker"))
    return Workload(found, Picture(f"{roles.chief(spec).name}-0", framework, is_elastic))


def _train_job(parts: Parts) -> Workload:
    """Its nodes are all alike, and their pod is the runtime's, of which it can change a part."""
    spec, token = parts.spec, parts.token
    alike = [template(parts, replace(role, name=_NODE), _NODE) for role in spec.roles]
    if any(other != alike[0] for other in alike):
        raise Refused("a TrainJob's nodes are all alike, and this job's roles differ")
    pod, count = alike[0]["spec"], sum(role.replicas for role in spec.roles)
    container, *beside = pod.pop("containers")
    command = container.pop("command", [])
    # It can have neither a working directory nor a container more, so a shell does their work.
    steps = [" ".join(pod["initContainers"].pop(0)["command"])] if parts.mounts.has_archive else []
    if directory := container.pop("workingDir", None):
        if not command:
            raise Refused("a TrainJob with input files or a directory needs a command")
        script = " && ".join([*steps, 'cd "$0"', 'exec "$@"'])
        command = ["/bin/sh", "-c", literal(script), literal(directory), *command]

    # Trainer sets only torchrun's PET_ variables; these are the ones that PyTorchJob gives.
    index = {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
    env = [
        {"name": "MASTER_ADDR", "value": f"{token}-{_NODE}-0-0.{token}"},
        {"name": "MASTER_PORT", "value": "29500"},
        {"name": "WORLD_SIZE", "value": str(count)},
        {"name": "RANK", "valueFrom": {"fieldRef": index}},
    ]
    trainer = {
        "numNodes": count,
        "image": container.pop("image"),
        "command": command,
        "args": container.pop("args", []),
        "env": list({entry["name"]: entry for entry in env + container.pop("env")}.values()),
        "resourcesPerNode": container.pop("resources"),
    }
    patch = {key: pod.pop(key) for key in _PATCHABLE if key in pod}
    own = ("name", "volumeMounts", "securityContext")
    patch["containers"] = [{key: container.pop(key) for key in own if key in container}]
    left = [key for key, value in (pod | container).items() if value]
    left += [*_told(spec), *["a second container"] * bool(beside)]
    if lost := sorted(set(left) - {"restartPolicy", "activeDeadlineSeconds", "ports"}):
        raise Refused(f"a TrainJob has no place for {', '.join(lost)}: put it in the runtime")

    pods = {"template": {"metadata": alike[0]["metadata"], "spec": patch}}
    jobs = {"replicatedJobs": [{"name": _NODE, "template": {"spec": pods}}]}
    found = {
        "runtimeRef": {"name": parts.settings.runtime or _DEFAULT_RUNTIME},
        "trainer": {key: value for key, value in trainer.items() if value},
        "runtimePatches": [
            {"manager": "jobledger/worker", "trainingRuntimeSpec": {"template": {"spec": jobs}}}
        ],
    }
    return Workload(found, Picture(f"{_NODE}-0", _NODE))
