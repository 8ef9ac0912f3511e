"""Why a step could not run where it is sent, found before anything runs and again as it begins."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec import Raw, json

from jobledger.domain.errors import BadInput, Forbidden
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Placement, Work
from jobledger.domain.pipeline import instances, references, requests, translation, trespass, uris
from jobledger.domain.pipeline.definition import Definition, Step, Value
from jobledger.domain.pipeline.requests import UNKNOWN, Task
from jobledger.domain.site.description import Description

SAGEMAKER, KUBERNETES = "sagemaker", "kubernetes"
_ONLY_IMAGES = "a {} site runs only images, so --on-host cannot be used there"
_RECORDS = ("Model", "RegisterModel")


def preflight(
    definition: Definition,
    parameters: Mapping[str, Value],
    placement: Placement,
    site_at: Callable[[str | None], Description],
    directory: str,
) -> list[str]:
    """Of a sound definition, with every branch. `directory` is where the run was started.

    Raises `Forbidden` for a step that names another owner's directory.
    """
    found = list(_of_placement(placement, site_at(placement.site).executor or "local"))
    if found:
        return found
    models = {step.name: step for step in definition.steps if step.type == "Model"}
    for step in definition.steps:
        job = step.job
        site = site_at(job.sites[0] if job and job.sites else placement.site)
        if site.executor == KUBERNETES:
            found += _of_pods(step, site)
        # Away from SageMaker, a model is only a record.
        has_files = step.type == "Job" or (step.type in _RECORDS and site.executor == SAGEMAKER)
        is_fenced = placement.fence and has_files
        if not (step.type in (*requests.TYPES, "Tuning") or (job and job.image) or is_fenced):
            continue
        try:
            spec = _foreseen(step, models, parameters, placement)
            if not (said := problems(spec, site.executor or "local", directory)):
                continue
        except BadInput as error:
            said = [str(error)]
        except Forbidden as error:
            raise Forbidden(f"step {step.name}: {error}") from None
        # A reference that stands for a whole part of a request is judged when it has its value.
        is_open = UNKNOWN in references.text(_known(json.decode(step.arguments), parameters))
        found += [
            f"step {step.name}: {each.replace(UNKNOWN, UNKNOWN[0])}"
            for each in said
            if not (is_open and ", got `str` - at" in each)
        ]
    return found


def problems(spec: Spec, executor: str, directory: str = "") -> list[str]:
    """Raises `Forbidden` if it names another owner's directory."""
    work = spec.work
    if work is None:
        return []
    trespass.check(work, posixpath.join(directory, spec.chdir or ""), executor == SAGEMAKER)
    if executor == SAGEMAKER:
        return []
    if work.type == "Job":
        return list(_of_job(spec, work, executor))
    if work.type not in requests.TYPES:
        return [f"a {work.type} job can run only on SageMaker"]
    try:
        task = requests.read(work)
    except BadInput as error:
        return [str(error)]
    return list(dict.fromkeys([*_of_task(task, work), *_unsupported(task, work, executor)]))


def _of_pods(step: Step, site: Description) -> Iterator[str]:
    has_files = (
        step.type in requests.TYPES or step.property_files or (step.job and step.job.outputs)
    )
    if has_files and "storage" not in map(str.lower, site.options):
        yield (
            f"step {step.name}: its files cannot be fetched from a pod: "
            "give the site the options storage and storage_path"
        )


def _unsupported(task: Task, work: Work, executor: str) -> Iterator[str]:
    if work.placement.on_host and executor == KUBERNETES:  # The step may name a site of its own.
        yield _ONLY_IMAGES.format(executor)
    if task.is_served and executor == KUBERNETES:
        yield "on Kubernetes, a Transform's model needs a script in SAGEMAKER_PROGRAM"
    elif task.is_served and task.is_isolated:
        yield "with EnableNetworkIsolation, a Transform's model needs a script in SAGEMAKER_PROGRAM"
    if task.is_isolated and executor == KUBERNETES:
        yield "a pod cannot have EnableNetworkIsolation: use a local, Slurm or PBS site"


def _of_placement(placement: Placement, executor: str) -> Iterator[str]:
    yield from uris.problems(placement.maps)
    if placement.on_host and executor in (KUBERNETES, SAGEMAKER):
        yield _ONLY_IMAGES.format(executor)
    for type in placement.instances.values() if executor != SAGEMAKER else ():
        try:
            instances.size(type)
        except BadInput:
            yield f"the size of the instance type {type!r} is not known: try ml.m5.large, or local"
    if most := placement.most:
        amounts = (most.cpus, most.memory, most.walltime)
        if any(each is not None and not each > 0 for each in amounts) or (most.gpus or 0) < 0:
            yield "the most that a step gets must be above 0, but for GPUs"


def _known(value: Any, parameters: Mapping[str, Value]) -> Any:
    """With its parameters filled in, and `UNKNOWN` for every other reference."""
    if type(value) is list:
        return [_known(each, parameters) for each in value]
    if type(value) is not dict:
        return value
    if value.keys() == {"Std:Join"}:
        join = _known(value["Std:Join"], parameters)
        return references.text(join.get("On", "")).join(map(references.text, join["Values"]))
    if value.keys() == {"Get"} and (reference := references.parse(value["Get"])).root != "Steps":
        return parameters[reference.name] if reference.root == "Parameters" else UNKNOWN
    if value.keys() in ({"Get"}, {"Std:JsonGet"}):
        return UNKNOWN
    return {key: _known(each, parameters) for key, each in value.items()}


def _foreseen(
    step: Step, models: Mapping[str, Step], parameters: Mapping[str, Value], placement: Placement
) -> Spec:
    written = json.decode(step.arguments)
    arguments = _known(written, parameters)
    if step.type == "Tuning":
        if step.plan is None:
            raise BadInput("SageMaker's Tuning request cannot run: write it as an experiment")
        return translation.plan(step, arguments, placement).trial or Spec()
    model = None
    for reference in references.mentioned(written):
        if reference.root == "Steps" and reference.name in models:
            request = json.decode(models[reference.name].arguments)
            model = model or Raw(json.encode(_known(request, parameters)))
    return translation.job(step, arguments, placement, model, UNKNOWN)


def _of_job(spec: Spec, work: Work, executor: str) -> Iterator[str]:
    is_command = not (spec.function or spec.script or spec.roles or spec.volumes)
    if spec.image:
        yield from _of_image(work.placement.image(spec.image))
    if spec.image and not (is_command or work.placement.on_host or executor == KUBERNETES):
        yield (
            f"only a plain command can run in the image {spec.image} here: "
            "use a Kubernetes site, or give --on-host to do without the image"
        )


def _of_image(image: str) -> Iterator[str]:
    if image.startswith("-"):  # A runtime would take it for an option.
        yield f"{image!r} cannot name an image"


def _of_task(task: Task, work: Work) -> Iterator[str]:
    placement = work.placement
    yield from (f"{each} needs SageMaker itself" for each in task.lacks)
    yield from _of_image(placement.image(task.image))
    if UNKNOWN not in task.instance:
        try:
            instances.asked(task, placement)
        except BadInput as error:
            yield str(error)
    if placement.on_host and task.image and not (task.entrypoint or task.program):
        yield (
            f"only its image {task.image} knows what to run, so --on-host cannot run it: "
            "give it a script, or use a container runtime"
        )
    for source in task.sources:
        yield from _of_uri(source.uri, None)
    # A Training step's archives all lie under the one path that its author wrote.
    written = getattr(task.request, "output_data_config", None)
    for sink in task.sinks:
        said = written.s3_output_path if written and sink.name != "checkpoints" else sink.uri
        yield from _of_uri(said, placement.maps)
    names = [sink.name for sink in task.sinks]
    for file in work.property_files:
        if file.output not in names:
            yield f"its property file {file.name} must be in one of its outputs: {', '.join(names)}"
        if "/" in (file.path[:1], file.file_name[:1]) or ".." in file.file_name.split("/"):
            yield f"its property file {file.name} must have a path inside its output"


def _of_uri(uri: str, maps: Mapping[str, str] | None) -> Iterator[str]:
    """With `maps`, it is an output. One that is partly unknown passes if some map could hold it."""
    head, is_open, _ = uri.partition(UNKNOWN)
    if is_open and any(prefix.startswith(head) for prefix in (*(maps or ()), uris.SCHEME)):
        return
    try:
        if uris.mapped(uri, maps or {}) is None and maps is not None:
            yield uris.unmapped(uri)
    except BadInput as error:
        yield str(error)
