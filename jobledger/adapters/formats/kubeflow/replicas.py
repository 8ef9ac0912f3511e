"""A replica spec as a role. What a role has no field for is kept for the cluster."""

import math
from typing import Any

from msgspec import json

from jobledger.adapters.formats.kubeflow.node import Node
from jobledger.domain.job.spec import Framework, Role


def role(name: str, replica: Node, framework: Framework) -> Role:
    for key in replica.rest("replicas", "restartPolicy", "template", "tfReplicaType", "tfPort"):
        remedy = "it has replicas, restartPolicy and template"
        raise replica.get(key).error(f"a replica spec has no field {key!r}: {remedy}")
    template = replica.need("template")
    pod = template.need("spec")
    containers = list(pod.need("containers").each())
    if not containers:
        raise pod.get("containers").error("give the pod a container")
    own = next((c for c in containers if c.get("name").written == framework), containers[0])

    for mount in own.get("volumeMounts").each():
        mount.need("mountPath")
    command, args = ([w.text(True) for w in own.get(key).each()] for key in ("command", "args"))
    plain = [entry for entry in own.get("env").each() if not entry.get("valueFrom")]
    resources = own.get("resources")
    requests, limits = resources.get("requests"), resources.get("limits")
    cpu = requests.get("cpu") or limits.get("cpu")
    memory = limits.get("memory") or requests.get("memory")
    gpus = limits if any(map(_is_gpu, limits.keys())) else requests

    kept = own.rest("name", "image", "command") | {
        # Without a command, they go to the image's own.
        "args": [] if command else args,
        "env": [entry.typed for entry in own.get("env").each() if entry.get("valueFrom")],
        "resources": resources.rest() | _some(requests=requests.pairs(), limits=limits.pairs()),
    }
    if port := replica.get("tfPort"):
        kept["ports"] = [{"name": "tfjob-port", "containerPort": port.number()}]
    metadata = template.get("metadata")
    others = [other.typed for other in containers if other is not own]
    rest = template.rest("metadata") | _some(
        metadata=_some(**{key: metadata.get(key).pairs() for key in ("labels", "annotations")}),
        spec=pod.rest("restartPolicy") | {"containers": [_some(**kept), *others]},
    )
    return Role(
        name=name.lower(),
        replicas=replica.get("replicas").number() if replica.get("replicas") else 1,
        command=(*command, *args) if command else (),
        image=own.need("image").text(),
        cpus=(float(cpu.quantity()) if cpu else 0) or 1,
        memory=(math.ceil(memory.quantity()) if memory else 0) or None,
        gpus=sum(gpus.get(key).number() for key in filter(_is_gpu, gpus.keys())),
        env={entry.need("name").text(): _value(entry) for entry in plain} or None,
        template=json.encode(rest).decode(),
    )


def restarts(replica: Node) -> Node | None:
    """Where it asks to be started again after a failure, if it does."""
    places = replica.get("restartPolicy"), replica.get("template").get("spec").get("restartPolicy")
    return next((place for place in places if place and place.text() != "Never"), None)


def _is_gpu(resource: str) -> bool:
    return resource.endswith(("/gpu", "nvidia-gpu")) or resource.startswith("nvidia.com/mig-")


def _value(entry: Node) -> str:
    return entry.get("value").text(True) if entry.get("value") else ""


def _some(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in ([], {})}
