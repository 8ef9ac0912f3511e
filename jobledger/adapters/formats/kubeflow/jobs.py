"""A TFJob or a PyTorchJob, of any version, as a job."""

from typing import Any

from msgspec import json

from jobledger.adapters.formats.kubeflow import replicas
from jobledger.adapters.formats.kubeflow.node import Node
from jobledger.domain.job import roles
from jobledger.domain.job.spec import Framework, Origin, Spec

KINDS: dict[str, tuple[Framework, str]] = {
    "TFJob": ("tensorflow", "tfReplicaSpecs"),
    "PyTorchJob": ("pytorch", "pytorchReplicaSpecs"),
}
#: Before v1, these stood in the spec itself.
_RUN_POLICY = (
    "activeDeadlineSeconds", "backoffLimit", "cleanPodPolicy", "schedulingPolicy", "suspend",
    "ttlSecondsAfterFinished", "ttlSecondsAfterFinishing",
)  # fmt: skip
#: These would remove pods before their logs are read.
_CLEANING = ("cleanPodPolicy", "ttlSecondsAfterFinished", "ttlSecondsAfterFinishing")
#: Of v1alpha1, whose operator filled them in.
_OBSOLETE = ("RuntimeId", "tfImage", "pytorchImage", "terminationPolicy")
_FOR_THE_OPERATOR = ("elasticPolicy", "enableDynamicWorker", "nprocPerNode", "successPolicy")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def job(manifest: Node, warnings: list[str]) -> Spec:
    framework, key = KINDS[manifest.get("kind").text()]
    for other in manifest.rest("apiVersion", "kind", "metadata", "spec", "status"):
        raise manifest.get(other).error(f"a manifest has no field {other!r}: check its indentation")
    metadata, spec = manifest.get("metadata"), manifest.need("spec")
    by_role = _replica_specs(spec, key)
    policy = {name: spec.get(name) for name in _RUN_POLICY if spec.get(name)}
    inner = spec.get("runPolicy")
    policy |= {name: inner.get(name) for name in (*inner.rest(), *_RUN_POLICY) if inner.get(name)}
    deadline, limit, suspend = (
        policy.pop(name, None) for name in ("activeDeadlineSeconds", "backoffLimit", "suspend")
    )

    unused = [
        (metadata.get("namespace"), "the site chooses the namespace"),
        (manifest.get("status"), "submitting the file runs the job anew"),
        *((policy.pop(name, None), "pods go once their logs are kept") for name in _CLEANING),
        *((spec.get(name), "today's operators have no such field") for name in _OBSOLETE),
    ]
    if restart := next(filter(None, (replicas.restarts(each) for _, each in by_role)), None):
        remedy = "as backoffLimit allows" if limit else "if it is given --retries"
        unused.append((restart, f"a failed replica fails the attempt; the job is retried {remedy}"))
    kept = []
    for node, why in unused:
        if node:
            warnings.append(node.at(f"{node.name} is not used: {why}"))
            kept += [f"{node.name}: {node.written}"] if isinstance(node.written, str) else []

    settings: dict[str, Any] = spec.rest(key, "replicaSpecs", "runPolicy", *_RUN_POLICY, *_OBSOLETE)
    for name in settings.keys() - _FOR_THE_OPERATOR:
        warnings.append(spec.get(name).at(f"{name} is not understood, and is sent as it stands"))
    labels, annotations = metadata.get("labels").pairs(), metadata.get("annotations").pairs()
    annotations.pop(_LAST_APPLIED, None)
    if policy:
        settings["runPolicy"] = {name: node.typed for name, node in policy.items()}
    if labels or annotations:
        settings["metadata"] = {"labels": labels, "annotations": annotations}

    name_node = metadata.get("name") or metadata.get("generateName")
    found = Spec(
        name=name_node.text().rstrip("-") if name_node else None,
        walltime=deadline.number() if deadline else None,
        retries=limit.number() if limit else None,
        hold=bool(suspend and suspend.text().lower() == "true"),
        labels=labels or None,
        operator_settings=json.encode(settings).decode() if settings else None,
        origin=Origin("kubeflow", manifest.source.path, tuple(kept)),
    )
    # An operator starts no pod for a role with no replicas.
    each_role = (replicas.role(name, replica, framework) for name, replica in by_role)
    found = roles.with_roles(found, framework, [role for role in each_role if role.replicas])
    for problem in roles.problems(found):
        raise (spec.get(key) or spec).error(problem)
    return found


def _replica_specs(spec: Node, key: str) -> list[tuple[str, Node]]:
    if listed := spec.get("replicaSpecs"):
        named = [(each.get("tfReplicaType"), each) for each in listed.each()]
        return [(name.text() if name else "master", each) for name, each in named]
    return [(name, spec.get(key).need(name)) for name in spec.need(key).keys()]  # noqa: SIM118
