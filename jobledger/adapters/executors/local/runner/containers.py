"""Running a job that was written for containers on this machine, which starts none."""

import os
import sys
from typing import Any

from msgspec import json

from jobledger.domain.errors import BadInput
from jobledger.domain.job import roles
from jobledger.domain.job.spec import Role, Spec

_SUPERVISOR = os.path.join(os.path.dirname(__file__), "replicas.py")
_REMEDY = "run it on a Kubernetes site"


def give_notice(spec: Spec) -> None:
    """Say what is not as the job asked, at the head of its stderr."""
    images = dict.fromkeys(filter(None, [spec.image, *(role.image for role in spec.roles)]))
    mounts = [volume.mount for volume in spec.volumes]
    for role in spec.roles:
        mounts += [str(m.get("mountPath")) for m in _pod(role)[1].get("volumeMounts", ())]
    said = [f"this machine's own programs are used, not the image {image}" for image in images]
    said += [f"no volume is mounted at {mount} on this machine" for mount in dict.fromkeys(mounts)]
    os.write(2, "".join(f"jobledger: {line}\n" for line in said).encode())


def command(spec: Spec, argv: tuple[str, ...], gpus: tuple[str, ...]) -> tuple[str, ...]:
    """Raises `BadInput` if only a container can run it."""
    if not spec.roles:
        return _given(argv)
    chief = roles.chief(spec)
    settings = json.decode(spec.operator_settings or "{}")
    waits_for_all = settings.get("successPolicy") == "AllWorkers" and chief.name == "worker"
    plan = {
        "framework": spec.framework,
        "roles": [_role(role, spec) for role in sorted(spec.roles, key=lambda r: r is not chief)],
        "deciders": [f"{chief.name}-{n}" for n in range(chief.replicas if waits_for_all else 1)],
        "processes_per_node": str(settings.get("nprocPerNode", "")),
        "gpus": gpus,
    }
    return sys.executable, "-I", "-S", _SUPERVISOR, json.encode(plan).decode()


def _role(role: Role, spec: Spec) -> dict[str, Any]:
    pod, container = _pod(role)
    if pod.get("initContainers") or len(pod.get("containers", ())) > 1:
        raise BadInput(f"its {role.name} pods have more than one container: {_REMEDY}")
    if container.get("env") or container.get("envFrom"):
        raise BadInput(f"its {role.name} pods take variables from the cluster: {_REMEDY}")
    return {
        "name": role.name,
        "replicas": role.replicas,
        "command": _given(role.command or spec.command),
        "env": {
            name: value for name, value in (role.env or {}).items() if name not in spec.secrets
        },
        "gpus": role.gpus,
        "expands": role.template is not None,
    }


def _given(command: tuple[str, ...]) -> tuple[str, ...]:
    if not command:
        raise BadInput(f"only its image knows what to run: give it a command, or {_REMEDY}")
    return command


def _pod(role: Role) -> tuple[dict[str, Any], dict[str, Any]]:
    pod = json.decode(role.template or "{}").get("spec", {})
    return pod, (pod.get("containers") or [{}])[0]
