"""A step's resolved arguments as a job or an experiment."""

from typing import Any, cast

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.domain.errors import BadInput
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Placement, Size, Work
from jobledger.domain.pipeline import instances, requests
from jobledger.domain.pipeline.definition import Step
from jobledger.domain.pipeline.references import text
from jobledger.domain.trial.state import Trial

_NO_JOB = Spec()


def _filled(spec: Spec, arguments: dict[str, Any], placement: Placement) -> Spec:
    changes: dict[str, Any] = {}
    if "command" in arguments:
        changes["command"] = tuple(map(text, arguments["command"]))
    if "env" in arguments:
        changes["env"] = (spec.env or {}) | {k: text(v) for k, v in arguments["env"].items()}
    changes |= {k: Raw(json.encode(arguments[k])) for k in ("args", "kwargs") if k in arguments}
    if placement.site and not spec.sites:
        changes["sites"] = (placement.site,)
    return replace(spec, **changes)


def _sized(spec: Spec, work: Work) -> Spec:
    """What the step's own job says outranks its instances."""
    try:
        size = instances.granted(requests.read(work), work.placement)
    except BadInput:
        size = Size()  # SageMaker may know better. Anywhere else, `preflight` refuses it.
    return replace(
        spec,
        work=work,
        cpus=spec.cpus if spec.cpus != _NO_JOB.cpus else size.cpus or spec.cpus,
        memory=spec.memory or size.memory,
        gpus=spec.gpus or size.gpus or 0,
        walltime=spec.walltime or size.walltime,
    )


def job(
    step: Step, arguments: dict[str, Any], placement: Placement, model: Raw | None, name: str = ""
) -> Spec:
    """`model` is the request of the Model step that a Transform names. Raises `BadInput`."""
    spec = _filled(step.job or _NO_JOB, arguments if step.type == "Job" else {}, placement)
    if step.type != "Job":
        request = Raw(json.encode(arguments))
        work = Work(cast(Any, step.type), request, placement, step.property_files, name=name)
        work = replace(work, model=model) if model else work
        return _sized(spec, work) if step.type in requests.TYPES else replace(spec, work=work)
    outputs = (*spec.outputs, *(file.path for file in step.property_files))
    spec = replace(spec, outputs=tuple(dict.fromkeys(outputs)))
    reads, writes = (tuple(map(text, arguments.get(each, ()))) for each in ("reads", "writes"))
    if step.is_cached or reads or writes or spec.image:
        return replace(spec, work=Work("Job", placement=placement, reads=reads, writes=writes))
    return spec


def plan(step: Step, arguments: dict[str, Any], placement: Placement) -> Plan:
    if step.plan is None or step.plan.trial is None:
        raise BadInput("a Tuning step needs an experiment")
    return replace(step.plan, trial=_filled(step.plan.trial, arguments, placement))


def tuning_properties(experiment: int, plan: Plan, best: list[Trial]) -> dict[str, Any]:
    """`best` are its trials that succeeded, the best first."""
    first = best[0]
    parameters = json.decode(first.parameters)
    return {
        "ExperimentId": experiment,
        "Best": {"Number": first.number, "Parameters": parameters, "Value": first.value},
    }
