"""An order as the request that SageMaker gets."""

import re
from contextlib import suppress
from math import ceil
from typing import Any

from msgspec import json
from msgspec.structs import replace

from jobledger.adapters.executors.sagemaker import command, kinds, settings
from jobledger.adapters.executors.sagemaker.aws import Json, Service
from jobledger.adapters.executors.sagemaker.settings import Settings
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Placement, Work
from jobledger.domain.pipeline import instances
from jobledger.domain.pipeline.references import text
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order

_IMAGES = ("Image", "ImageUri", "TrainingImage")
_PRIVATE = "whoever may describe the job could read them: have it fetch them with its role"
_NO_FILES = "it shares no files with the worker: use S3, or a Processing step"
#: The fields of a spec that cannot carry over, and why.
_UNFIT = {
    "function": "it runs commands: use python -c or python -m",
    "script": "it is no batch scheduler: write a native job file",
    "roles": "use a Training step with an InstanceCount",
    "secrets": _PRIVATE,
    "inherit_env": _PRIVATE,
    **dict.fromkeys(("stdin", "stdout", "stderr"), "redirect it in the command"),
    **dict.fromkeys(("input_sandbox", "input_data", "outputs", "output_data"), _NO_FILES),
    **dict.fromkeys(("volumes", "reads", "writes"), _NO_FILES),
}


def build(service: Service, order: Order, site: Site, token: str) -> Json:
    """The same on every worker. Raises `Refused` or `BadInput`."""
    spec, kind, name = order.spec, kinds.of(order), kinds.name(token, order)
    options, work = settings.read(site.description.options), spec.work or Work("Job")
    _refuse_unfit(spec, work)
    if work.type == "Job":
        request = _plain(order, site, options)
    elif order.trial:
        raise Refused("a Tuning request cannot run on SageMaker yet")
    else:
        request = _of_step(spec, work, name)
    if kind is kinds.PACKAGE:
        request["ClientToken"] = kinds.client_token(token)
        if work.approval:
            request["ModelApprovalStatus"] = work.approval
        if "ModelPackageGroupName" in request:
            # A version has its group's name and tags, and SageMaker refuses any of its own.
            request = {k: v for k, v in request.items() if k not in (kind.name, "Tags")}
    else:
        request[kind.name] = name
    if kind.role and not request.get(kind.role):
        if options.role is None:
            raise Refused(f"it needs a role: jobledger site set {site.name} --option role=ARN")
        request[kind.role] = options.role
    shape = service.client.meta.service_model.operation_model(f"Create{kind.noun}").input_shape
    fitted: Json = _fitted(request, shape, work.placement)
    if kind.cluster:
        _place(fitted, kind, spec, work.placement)
    return fitted


def _refuse_unfit(spec: Spec, work: Work) -> None:
    # `*` asks for no variable in particular, and the job's stderr says that none came.
    spec = replace(spec, inherit_env=tuple(name for name in spec.inherit_env if name != "*"))
    found = [
        f"a SageMaker job cannot have {name} ({why})"
        for name, why in _UNFIT.items()
        if getattr(spec if hasattr(spec, name) else work, name)
    ]
    if found:
        raise Refused("; ".join(found))


def _of_step(spec: Spec, work: Work, name: str) -> Json:
    # `Execution.TrainingJobName` and its like were resolved before there was an attempt to name.
    said = bytes(work.request)
    request: Json = json.decode(
        said.replace(work.name.encode(), name.encode()) if work.name else said
    )
    if spec.env and work.type not in ("Model", "RegisterModel"):
        request["Environment"] = spec.env | _part(request, "Environment")
    return request


def _plain(order: Order, site: Site, options: Settings) -> Json:
    spec = order.spec
    if not (image := spec.image or options.image):
        raise Refused(
            f"it needs an image: give --image, or jobledger site set {site.name} --option image=URI"
        )
    if not spec.command:
        raise Refused("it needs a command: an image's own runs only in a Processing step")
    cluster = {
        "InstanceType": _instance(spec, options),
        "InstanceCount": 1,
        "VolumeSizeInGB": max(ceil(options.disk / 2**30), 1),
    }
    return {
        "AppSpecification": {"ImageUri": image, **command.wrapped(order, site)},
        "ProcessingResources": {"ClusterConfig": cluster},
    }


def _instance(spec: Spec, options: Settings) -> str:
    for type in options.instance:
        try:
            has = instances.size(type)
        except BadInput:
            return type  # The site's owner knows it better.
        pairs = (spec.cpus, has.cpus), (spec.memory, has.memory), (spec.gpus, has.gpus)
        if all((wanted or 0) <= (there or 0) for wanted, there in pairs):
            return type
    raise Refused(
        f"it needs more CPUs, memory or GPUs than {' or '.join(options.instance)} has: "
        "add a larger type to the site's option instance"
    )


def _part(request: Json, *path: str) -> Json:
    for key in path:
        request = request.setdefault(key, {})
        if not isinstance(request, dict):
            raise BadInput(f"its request is malformed: {key} must be an object")
    return request


def _place(request: Json, kind: kinds.Kind, spec: Spec, placement: Placement) -> None:
    assert kind.cluster is not None
    if placement.instances:
        cluster = _part(request, *kind.cluster)
        old = str(cluster.get("InstanceType"))
        if new := placement.instances.get(old) or placement.instances.get("*"):
            cluster.pop("InstanceGroups", None)
            cluster |= {"InstanceType": new, "InstanceCount": 1}
    if spec.walltime and kind is not kinds.TRANSFORM:
        limits = _part(request, "StoppingCondition")
        limits["MaxRuntimeInSeconds"] = seconds = ceil(spec.walltime)
        # A spot job's wait includes its run, and SageMaker refuses one that is shorter.
        if isinstance(wait := limits.get("MaxWaitTimeInSeconds"), int):
            limits["MaxWaitTimeInSeconds"] = max(wait, seconds)


def _fitted(value: Any, shape: Any, placement: Placement) -> Any:
    """A parameter has one type, and may stand where the API wants another.

    What does not fit is left as it is, for botocore to name.
    """
    kind = shape.type_name if shape else None
    if kind == "structure" and isinstance(value, dict):
        return {
            key: placement.image(each)
            if key in _IMAGES and isinstance(each, str)
            else _fitted(each, shape.members.get(key), placement)
            for key, each in value.items()
            if each is not None
        }
    if kind == "map" and isinstance(value, dict):
        return {key: _fitted(each, shape.value, placement) for key, each in value.items()}
    if kind == "list" and isinstance(value, list):
        return [_fitted(each, shape.member, placement) for each in value]
    if kind == "string" and isinstance(value, int | float):
        return text(value)
    if kind in ("integer", "long") and re.fullmatch(r"\d{1,18}(\.0)?", str(value), re.ASCII):
        return int(str(value).removesuffix(".0"))
    if kind in ("float", "double") and isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    return value
