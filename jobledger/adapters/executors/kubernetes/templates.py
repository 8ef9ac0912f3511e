"""The pod template of one role."""

import math
import posixpath
from typing import NamedTuple

from msgspec import json

from jobledger.adapters.executors.kubernetes import naming
from jobledger.adapters.executors.kubernetes.kinds import Object
from jobledger.adapters.executors.kubernetes.mounts import ARCHIVE, Mounts
from jobledger.adapters.executors.kubernetes.settings import WORK, Settings
from jobledger.adapters.executors.kubernetes.steps import StepOrder
from jobledger.adapters.executors.kubernetes.trials import Trial
from jobledger.domain.errors import Refused
from jobledger.domain.job.spec import Role, Spec
from jobledger.domain.pipeline.requests import HOST

#: The worker keeps a job to its walltime. The kubelet's own deadline is for when the worker is
#: dead, and is later by this many seconds, since it counts the time to pull the image.
_BACKSTOP = 1800


class Parts(NamedTuple):
    """What an attempt's objects are made from."""

    token: str
    spec: Spec
    settings: Settings
    labels: dict[str, str]
    #: The site's variables, which yield to the job's, and Jobledger's own, which do not.
    site_env: dict[str, str]
    env: dict[str, str]
    mounts: Mounts
    has_files: bool
    trial: Trial | None = None
    step: StepOrder | None = None


def literal(text: str) -> str:
    """The kubelet expands `$(NAME)` in commands and variables, and reads `$$` as `$`."""
    return text.replace("$", "$$")


def template(parts: Parts, role: Role, container_name: str) -> Object:
    """Later sources win: the site, the manifest that the job came from, and the job."""
    spec, settings = parts.spec, parts.settings
    given: Object = json.decode(role.template or "{}")
    metadata, pod = given.setdefault("metadata", {}), given.setdefault("spec", {})
    own, *others = pod.get("containers") or [{}]
    container = _container(parts, role, own) | {"name": container_name}

    metadata["labels"] = metadata.get("labels", {}) | parts.labels | {naming.ROLE: role.name}
    # A proxy beside it would keep the pod running for ever.
    metadata.setdefault("annotations", {}).setdefault("sidecar.istio.io/inject", "false")
    defaults = {
        "serviceAccountName": settings.service_account,
        "priorityClassName": settings.priority_class,
        "imagePullSecrets": settings.pull_secret and [{"name": settings.pull_secret}],
        "terminationGracePeriodSeconds": math.ceil(settings.grace),
        "activeDeadlineSeconds": spec.walltime and math.ceil(spec.walltime) + _BACKSTOP,
    }
    pod |= {key: value for key, value in defaults.items() if value is not None and key not in pod}
    pod |= {"containers": [container, *others], "restartPolicy": "Never"}
    if settings.node_selector:
        pod["nodeSelector"] = settings.node_selector | pod.get("nodeSelector", {})
    if parts.step:
        pod["hostAliases"] = [{"ip": "127.0.0.1", "hostnames": [HOST]}]
    if parts.mounts.volumes:
        pod["volumes"] = [*pod.get("volumes", ()), *parts.mounts.volumes]
    if parts.mounts.has_archive:
        pod["initContainers"] = [_unpacker(parts, container), *pod.get("initContainers", ())]
    return given


def _container(parts: Parts, role: Role, given: Object) -> Object:
    spec, settings = parts.spec, parts.settings
    if not (image := role.image or spec.image or settings.image):
        raise Refused("it has no image: give the job one, or give the site the option image")
    # A manifest was written for the kubelet, and means its `$(NAME)`.
    own = literal if role.template is None else str
    found = given | {"image": image, "resources": _resources(role, given, settings)}
    if command := [*map(own, role.command)] or [*map(literal, spec.command)]:
        found["command"] = command
    elif parts.step and parts.step.arguments:
        found["args"] = [*map(literal, parts.step.arguments)]

    values = {name: literal(value) for name, value in (spec.env or {}).items()}
    values |= {name: own(value) for name, value in (role.env or {}).items()}
    values |= parts.env
    if trial := parts.trial:
        env = trial.env | (trial.nni_env if command else {})
        values |= {name: literal(value) for name, value in env.items()}
        found |= {"command": [*map(literal, trial.start), *command]} if command else {}
    defaults = [{"name": name, "value": value} for name, value in parts.site_env.items()]
    plain = [{"name": name, "value": value} for name, value in values.items()]
    # As on any site, a secret outranks a variable, which outranks what is inherited.
    private = [e for e in parts.mounts.env if e["name"] in spec.secrets or e["name"] not in values]
    by_name = {each["name"]: each for each in [*defaults, *given.get("env", ()), *plain, *private]}
    found["env"] = list(by_name.values())

    if parts.mounts.mounts:
        found["volumeMounts"] = [*given.get("volumeMounts", ()), *parts.mounts.mounts]
    if spec.chdir is not None and not (parts.has_files or spec.chdir.startswith("/")):
        raise Refused(f"a container has no directory {spec.chdir}: give chdir an absolute path")
    if parts.has_files or spec.chdir is not None:
        found["workingDir"] = posixpath.normpath(posixpath.join(WORK, spec.chdir or ""))
    return found


def _resources(role: Role, given: Object, settings: Settings) -> Object:
    """CPUs are set aside and memory is enforced, as on any site, unless a manifest said more."""
    resources: Object = given.get("resources", {})
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    if role.template is None:
        requests["cpu"] = f"{math.ceil(round(role.cpus * 1000, 6))}m"
        if role.memory:
            requests["memory"] = limits["memory"] = str(role.memory)
        if role.gpus:
            limits[settings.gpu_resource] = str(role.gpus)
    return resources | {"requests": requests, "limits": limits}


def _unpacker(parts: Parts, container: Object) -> Object:
    """It has the job's image by default, so that nothing more is pulled."""
    same = ("image", "imagePullPolicy", "resources", "securityContext")
    found = {key: container[key] for key in same if key in container}
    found["image"] = parts.settings.unpack_image or found["image"]
    return found | {
        "name": naming.UNPACK,
        "command": ["tar", "-xzf", ARCHIVE, "-C", WORK],
        "volumeMounts": parts.mounts.mounts,
    }
