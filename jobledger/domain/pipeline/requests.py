"""A Processing, Training or Transform request as one kind of thing: a program and its files."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from msgspec import DecodeError, Raw, Struct, ValidationError, json

from jobledger.domain.errors import BadInput
from jobledger.domain.job.work import Work
from jobledger.domain.pipeline import request_shapes as shapes
from jobledger.domain.pipeline import uris
from jobledger.domain.pipeline.references import text

T = TypeVar("T")
TYPES = ("Processing", "Training", "Transform")
ROOT = "/opt/ml"
#: What SageMaker calls a job's first host.
HOST = "algo-1"
CODE, MODEL = f"{ROOT}/code", f"{ROOT}/model"
RECORDS, ANSWERS = f"{ROOT}/transform/input", f"{ROOT}/transform/output"
#: Stands, before a run, for a value that only an earlier step will give.
UNKNOWN = "\N{HORIZONTAL ELLIPSIS}\N{INVISIBLE SEPARATOR}"


class Source(Struct, frozen=True):
    uri: str
    path: str
    #: Checkpoints need not exist, and are no input for the cache.
    kind: Literal["prefix", "manifest", "archive", "checkpoints"] = "prefix"


class Sink(Struct, frozen=True):
    name: str
    uri: str
    path: str
    is_archive: bool = False


class Task(Struct):
    request: shapes.Processing | shapes.Training | shapes.Transform
    image: str
    instance: str
    count: int
    env: dict[str, str]
    walltime: float | None = None
    entrypoint: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    #: In script mode: the user's script.
    program: str | None = None
    hyperparameters: dict[str, str] = {}
    is_isolated: bool = False
    sources: list[Source] = []
    sinks: list[Sink] = []
    #: What it asks for that only SageMaker can do.
    lacks: list[str] = []

    @property
    def is_served(self) -> bool:
        """A Transform with no script, whose records go to its image's own server."""
        return isinstance(self.request, shapes.Transform) and not self.program

    def lack(self, what: str, value: object, *allowed: object) -> None:
        if value not in allowed and UNKNOWN not in str(value):
            self.lacks.append(f"{what} {value}")

    def take(self, name: str, s3: shapes.S3 | None, path: str | None = None) -> None:
        if s3 is None:
            self.lacks.append(f"the input {name}, which is not in S3,")
            return
        self.lack("the S3DataType", s3.s3_data_type, "S3Prefix", "ManifestFile")
        self.lack("the input mode", s3.s3_input_mode, "File")
        kind: Any = "manifest" if s3.s3_data_type == "ManifestFile" else "prefix"
        self.sources.append(Source(s3.s3_uri, path or _local(name, s3.local_path), kind))


def read(work: Work) -> Task:
    """Raises `BadInput` if it is malformed."""
    if work.type == "Processing":
        return _processing(_decode(work.request, shapes.Processing))
    if work.type == "Training":
        return _training(_decode(work.request, shapes.Training), work.name)
    return _transform(_decode(work.request, shapes.Transform), _decode(work.model, shapes.Model))


def loose(value: str) -> Any:
    """The SDK writes a script's hyperparameters as JSON, and others write them bare."""
    try:
        return json.decode(value)
    except DecodeError:
        return value


def _decode(request: Raw, shape: type[T]) -> T:
    try:
        return json.decode(request, type=shape)
    except ValidationError as error:
        raise BadInput(f"its request is malformed: {error}") from None


def _count(what: str, value: int | str | None) -> int | None:
    if value is None or UNKNOWN in str(value):
        return None
    if not re.fullmatch(r"[1-9]\d{0,8}", str(value), re.ASCII):
        raise BadInput(f"its {what} must be a whole number above 0, not {value!r}")
    return int(value)


def _is_on(flag: bool | str) -> bool:
    """A String parameter gives it as text."""
    return str(flag).lower() == "true"


def _texts(values: Mapping[str, Any] | None) -> dict[str, str]:
    return {name: text(value) for name, value in (values or {}).items()}


def _local(name: str, path: str) -> str:
    plain = "/" + "/".join(names := [part for part in path.split("/") if part not in ("", ".")])
    is_inside = plain.startswith(f"{ROOT}/") and ".." not in names and "\0" not in path
    if UNKNOWN not in path and not is_inside:
        raise BadInput(f"the LocalPath of {name} must be inside {ROOT}, not {path!r}")
    return plain


def _begin(
    request: shapes.Processing | shapes.Training | shapes.Transform,
    cluster: shapes.Cluster,
    image: str,
) -> Task:
    count = _count("InstanceCount", cluster.instance_count) or 1
    task = Task(request, image, cluster.instance_type, count, _texts(request.environment))
    if cluster.instance_groups:
        task.lacks.append("a cluster of InstanceGroups")
    return task


def _set_program(task: Task, program: shapes.Program, stopping: shapes.Stopping) -> None:
    task.entrypoint = tuple(map(text, program.container_entrypoint))
    task.arguments = tuple(map(text, program.container_arguments))
    task.walltime = _count("MaxRuntimeInSeconds", stopping.max_runtime_in_seconds)
    if not task.image:
        task.lacks.append("an algorithm that names no image")


def _processing(request: shapes.Processing) -> Task:
    app = request.app_specification
    task = _begin(request, request.processing_resources.cluster_config, app.image_uri)
    _set_program(task, app, request.stopping_condition)
    task.is_isolated = _is_on(request.network_config.enable_network_isolation)
    for each in request.processing_inputs:
        task.take(each.input_name, each.s3_input)
    for output in request.processing_output_config.outputs:
        name, s3 = output.output_name, output.s3_output
        if s3 is None:
            task.lacks.append(f"the output {name}, which is not in S3,")
        else:
            task.sinks.append(Sink(name, s3.s3_uri, _local(name, s3.local_path)))
    return task


def artifacts(request: shapes.Training, name: str, what: str = "model") -> str:
    output = request.output_data_config
    suffix = "" if output.compression_type == "NONE" else ".tar.gz"
    return uris.join(output.s3_output_path, name, "output", what + suffix)


def _training(request: shapes.Training, name: str) -> Task:
    algorithm = request.algorithm_specification
    task = _begin(request, request.resource_config, algorithm.training_image)
    _set_program(task, algorithm, request.stopping_condition)
    task.is_isolated = _is_on(request.enable_network_isolation)
    given = task.hyperparameters = _texts(request.hyper_parameters)
    if "sagemaker_program" in given:
        task.program = str(loose(given["sagemaker_program"]))
    if (code := str(loose(given.get("sagemaker_submit_directory", "")))).startswith(uris.SCHEME):
        task.sources.append(Source(code, CODE, "archive"))
        given["sagemaker_submit_directory"] = json.encode(CODE).decode()
    for channel in request.input_data_config:
        if not re.fullmatch(r"[\w-][\w.-]*", its := channel.channel_name, re.ASCII):
            raise BadInput(f"{its!r} cannot name a channel")
        mode = channel.input_mode or algorithm.training_input_mode
        task.lack("the input mode", mode, "File", "FastFile")
        task.lack("the RecordWrapperType", channel.record_wrapper_type, "None")
        task.take(its, channel.data_source.s3_data_source, f"{ROOT}/input/data/{its}")
    is_packed = request.output_data_config.compression_type != "NONE"
    for what, path in (("model", MODEL), ("output", f"{ROOT}/output/data")):
        task.sinks.append(Sink(what, artifacts(request, name, what), path, is_packed))
    if kept := request.checkpoint_config:
        path = _local("its checkpoints", kept.local_path or f"{ROOT}/checkpoints")
        task.sources.append(Source(kept.s3_uri, path, "checkpoints"))
        task.sinks.append(Sink("checkpoints", kept.s3_uri, path))
    for metric in algorithm.metric_definitions:
        try:
            re.compile(metric.regex)
        except re.error as error:
            raise BadInput(f"the Regex of its metric {metric.name} is wrong: {error}") from None
    return task


def _transform(request: shapes.Transform, model: shapes.Model) -> Task:
    containers = [model.primary_container] if model.primary_container else model.containers
    container = next(iter(containers), shapes.Container())
    task = _begin(request, request.transform_resources, container.image)
    task.env = _texts(container.environment) | task.env
    task.program = task.env.get("SAGEMAKER_PROGRAM") or None
    task.is_isolated = _is_on(model.enable_network_isolation)
    if not containers:
        task.lacks.append("a model that no Model step of this pipeline makes")
    elif containers[1:] or not container.image or container.model_data_source:
        task.lacks.append("a model that is not one Image with a ModelDataUrl")
    if container.model_data_url:
        task.sources.append(Source(container.model_data_url, MODEL, "archive"))
    if (code := task.env.get("SAGEMAKER_SUBMIT_DIRECTORY", "")).startswith(uris.SCHEME):
        task.sources.append(Source(code, CODE, "archive"))
        task.env["SAGEMAKER_SUBMIT_DIRECTORY"] = CODE
    records = request.transform_input
    task.take("of records", records.data_source.s3_data_source, RECORDS)
    task.lack("the SplitType", records.split_type, "None", "Line")
    if str(request.payload) != "0":
        _count("MaxPayloadInMB", request.payload)
    client = request.model_client_config
    _count("InvocationsTimeoutInSeconds", client.invocations_timeout_in_seconds)
    for name, value in request.data_processing.items():
        task.lack(f"the {name}", value, "$", "None", "")
    task.sinks.append(Sink("output", request.transform_output.s3_output_path, ANSWERS))
    return task
