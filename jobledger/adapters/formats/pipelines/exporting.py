"""A definition in the form that SageMaker's CreatePipeline takes."""

import math
import os
import re
import shlex
from typing import Any

from msgspec import json
from msgspec.structs import asdict

from jobledger.adapters.formats.pipelines.expressions import as_text
from jobledger.adapters.formats.pipelines.sagemaker import VERSION
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline import graph, instances, references
from jobledger.domain.pipeline.definition import Branch, Definition, Parameter, Retry, Step

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NO_JOB = asdict(Spec())
#: The fields of a job that a Processing request can say, or that say nothing about the work.
_CARRIED = {"command", "image", "env", "cpus", "memory", "gpus", "walltime", "name", "origin"}
_AS_WRITTEN = {"input_sandbox": "inputs", "sites": "site"}
_OURS = ("Result", "JobId", "ExperimentId", "Best")
#: From which the first that is large enough is taken.
_INSTANCES = (
    *(f"ml.m5.{size}large" for size in ("", "x", "2x", "4x", "12x", "24x")),
    *(f"ml.g4dn.{size}large" for size in ("x", "2x", "4x", "8x", "12x")),
)
_OUTPUT, _OUTPUT_PATH = "properties", "/opt/ml/processing/properties"


def to_sagemaker(
    definition: Definition,
    role: str | None = None,
    instance_type: str | None = None,
    output: str | None = None,
) -> dict[str, Any]:
    """Raises `BadInput`, naming each step that has no such form.

    The options are for plain steps: the ARN of the role that runs them, their instance type, and
    the S3 prefix for their property files.
    """
    graph.refuse(graph.Graph(definition).problems)
    if output and not output.startswith("s3://"):
        raise BadInput(f"--output-uri must begin with s3://, and {output!r} does not")
    origin = definition.origin
    is_theirs = origin and origin.format == "sagemaker" and origin.kept
    top, *others = map(json.decode, origin.kept) if origin and is_theirs else [{"Metadata": {}}]
    kept = {each["Name"]: each for each in others}
    branches: dict[Branch | None, list[dict[str, Any]]] = {}
    problems = []
    for step in definition.steps:
        try:
            written = _step(step, role, instance_type, output) | kept.get(step.name, {})
        except BadInput as error:
            problems.append(f"step {step.name} cannot be exported: {error}")
            continue
        if step.type == "Condition":
            for key, outcome in (("IfSteps", True), ("ElseSteps", False)):
                written["Arguments"][key] = branches.setdefault(Branch(step.name, outcome), [])
        branches.setdefault(step.branch, []).append(written)
    graph.refuse(problems)
    parameters = list(map(_parameter, definition.parameters))
    return {"Version": VERSION, **top, "Parameters": parameters, "Steps": branches[None]}


def _parameter(parameter: Parameter) -> dict[str, Any]:
    found: dict[str, Any] = {"Name": parameter.name, "Type": parameter.type}
    if parameter.default is not None:
        found["DefaultValue"] = parameter.default
    return found | ({"EnumValues": list(parameter.choices)} if parameter.choices else {})


def _step(step: Step, role: str | None, instance: str | None, output: str | None) -> dict[str, Any]:
    arguments, is_plain = json.decode(step.arguments), step.type == "Job"
    if not _NAME.fullmatch(step.name):
        raise BadInput("a name there has up to 64 letters, digits, - and _")
    if step.plan is not None:
        raise BadInput("an experiment has no such form: write a step with `type: Tuning`")
    for reference in references.mentioned(arguments):
        if reference.path and reference.path[0] in _OURS:
            raise BadInput(f"SageMaker has no {reference.text}: use a property file")
    if is_plain:
        arguments = _processing(step, arguments, role, instance, output)
    else:
        _refuse_fields(step.job or Spec(), {"name", "origin"})
    if step.type == "RegisterModel":
        _check_model(arguments)
    found: dict[str, Any] = {
        "Name": step.name,
        "Type": "Processing" if is_plain else step.type,
        "Arguments": arguments,
    }
    if step.is_cached or step.cache_expiry is not None:
        found["CacheConfig"] = {"Enabled": step.is_cached}
        if step.cache_expiry is not None:
            found["CacheConfig"]["ExpireAfter"] = _period(step.cache_expiry)
    lists = {
        "DependsOn": list(step.after),
        "RetryPolicies": [each for retry in step.retries for each in _policies(retry, step)],
        "PropertyFiles": [
            {
                "PropertyFileName": file.name,
                "OutputName": file.output or _OUTPUT,
                "FilePath": file.path if file.output else f"{number}.json",
            }
            for number, file in enumerate(step.property_files, 1)
        ],
    }
    return found | {key: value for key, value in lists.items() if value}


def _refuse_fields(job: Spec, carried: set[str], *others: str) -> None:
    lost = [k for k, value in asdict(job).items() if k not in carried and value != _NO_JOB[k]]
    if names := [*others, *(_AS_WRITTEN.get(name, name) for name in lost)]:
        raise BadInput(f"SageMaker has nothing for its {', '.join(names)}")


def _check_model(request: dict[str, Any]) -> None:
    inference = request.get("InferenceSpecification")
    for container in inference.get("Containers", ()) if type(inference) is dict else ():
        data = container.get("ModelDataUrl") if type(container) is dict else None
        if isinstance(data, str) and not data.startswith(("s3://", "https://")):
            raise BadInput(f"its model {data} is not in S3")


def _processing(
    step: Step, given: dict[str, Any], role: str | None, instance: str | None, output: str | None
) -> dict[str, Any]:
    job = step.job or Spec()
    if not job.image:
        raise BadInput("it has no image, and SageMaker runs only images")
    _refuse_fields(job, _CARRIED, *sorted(given.keys() - {"command", "env"}))
    if not role:
        raise BadInput("a plain step needs a role to run under: give --role ARN")
    command = list(map(as_text, given.get("command", job.command)))
    cluster = {"InstanceType": instance or _fitting(job), "InstanceCount": 1, "VolumeSizeInGB": 30}
    request: dict[str, Any] = {
        "ProcessingResources": {"ClusterConfig": cluster},
        "AppSpecification": {"ImageUri": job.image},
        "RoleArn": role,
    }
    if step.property_files:
        if not (output and command):
            raise BadInput("its property files need a command, and a place: give --output-uri")
        copies = (
            f"cp {shlex.quote(os.path.join('.', file.path))} {_OUTPUT_PATH}/{number}.json"
            for number, file in enumerate(step.property_files, 1)
        )
        command = ["/bin/sh", "-c", " && ".join(['"$@"', *copies]), "sh", *command]
        where = [output.rstrip("/"), {"Get": "Execution.PipelineExecutionId"}, step.name]
        target = {"S3Uri": {"Std:Join": {"On": "/", "Values": where}}, "LocalPath": _OUTPUT_PATH}
        one = {"OutputName": _OUTPUT, "S3Output": target | {"S3UploadMode": "EndOfJob"}}
        request["ProcessingOutputConfig"] = {"Outputs": [one]}
    env = {name: as_text(it) for name, it in ((job.env or {}) | given.get("env", {})).items()}
    if any(isinstance(text, str) and len(text) > 256 for text in (*command, *env.values())):
        raise BadInput(
            "a word or a variable may have 256 characters there: put a script in its image"
        )
    if command:
        request["AppSpecification"]["ContainerEntrypoint"] = command
    if job.walltime:
        request["StoppingCondition"] = {"MaxRuntimeInSeconds": math.ceil(job.walltime)}
    return request | ({"Environment": env} if env else {})


def _fitting(job: Spec) -> str:
    for name in _INSTANCES:
        size = instances.size(name)
        has = (size.cpus or 0, size.memory or 0, size.gpus or 0)
        is_enough = all(
            a >= b for a, b in zip(has, (job.cpus, job.memory or 0, job.gpus), strict=True)
        )
        if is_enough and bool(size.gpus) == bool(job.gpus):
            return name
    raise BadInput("no usual instance is large enough for it: give --instance-type")


def _policies(retry: Retry, step: Step) -> list[dict[str, Any]]:
    """A policy there lists the faults of steps, or those of jobs, which only some steps have."""
    policy: dict[str, Any] = {
        "BackoffRate": retry.backoff,
        "IntervalSeconds": math.ceil(retry.interval),
    }
    if retry.expiry is not None:
        policy["ExpireAfterMin"] = math.ceil(retry.expiry / 60)
    else:
        policy["MaxAttempts"] = 5 if retry.most is None else retry.most
    kinds: dict[str, list[str]] = {}
    for fault in retry.faults:
        kinds.setdefault(fault.partition(".")[0], []).append(fault)
    if step.type in ("Model", "RegisterModel") and len(kinds) > 1:
        kinds.pop("SageMaker", None)
    return [policy | {"ExceptionType": faults} for faults in kinds.values()]


def _period(seconds: float) -> str:
    whole = math.ceil(seconds)
    for form, unit in (("P{}D", 86400), ("PT{}H", 3600), ("PT{}M", 60)):
        if whole % unit == 0:
            return form.format(whole // unit)
    return f"PT{whole}S"
