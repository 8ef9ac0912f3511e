"""Jobledger's own pipeline file, in YAML or JSON."""

from difflib import get_close_matches
from math import isfinite
from typing import Any, cast

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.adapters.client.jobspec import JobSpec
from jobledger.adapters.formats.experiments import native as experiments
from jobledger.adapters.formats.experiments.section import File, Section
from jobledger.adapters.formats.pipelines import expressions, flow, jobs
from jobledger.adapters.formats.pipelines.reader import located
from jobledger.adapters.formats.pipelines.shapes import shaped, stem
from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Origin
from jobledger.domain.job.work import PropertyFile
from jobledger.domain.pipeline import graph, references
from jobledger.domain.pipeline.decisions import FAULTS
from jobledger.domain.pipeline.definition import TYPES, Branch, Definition, Parameter, Retry, Step
from jobledger.domain.quantities import parse_duration

PARAMETER_TYPES: dict[type, str] = {str: "String", int: "Integer", float: "Float", bool: "Boolean"}
_ANY_STEP = {"name", "after"}
_RUNNING = {*_ANY_STEP, "retry", "cache", "property_files"}
_JOB = {*JobSpec.model_fields, "reads", "writes"} - {"array", "hold", "singleton", "owner"}
#: What may be in a step, by the key that shows its kind.
_KEYS = {
    "if": {*_ANY_STEP, "if", "then", "else"},
    "fail": {*_ANY_STEP, "fail"},
    "register": {*_ANY_STEP, "register", "retry"},
    "tune": {*_ANY_STEP, "tune"},
    "arguments": {*_RUNNING, "type", "arguments"}
    | _JOB - {*jobs.ARGUMENTS, "function", "image", "roles", "framework"},
    "": _RUNNING | _JOB,
}


def definition(top: Section) -> Definition:
    name, declared, defaults = map(top.get, ("name", "parameters", "defaults"))
    top.get("steps")
    top.refuse_rest()
    parameters = tuple(parameter(key, each) for key, each in declared.rest())
    found = Steps(top.file, defaults)
    found.add_all(top.need("steps"), None)
    origin = Origin("pipeline", top.file.source.path)
    return Definition(found.linked(), name.text() or stem(top), parameters, origin)


def parameter(name: str, section: Section) -> Parameter:
    """Its default alone, or a mapping. The type is its default's unless it is given."""
    default, kind, choices = section.value, None, []
    if isinstance(section.value, dict):
        default, kind = (
            section.get("default").value,
            section.get("type").one_of(*PARAMETER_TYPES.values()),
        )
        choices = [each.value for each in section.get("choices").each()]
        section.refuse_rest()
    given = [each for each in (default, *choices) if each is not None]
    if any(
        type(it) not in PARAMETER_TYPES or (type(it) is float and not isfinite(it)) for it in given
    ):
        raise section.error("a parameter is a text, a finite number, true or false")
    kind = kind or (PARAMETER_TYPES[type(given[0])] if given else "String")
    found = Parameter(name, cast(Any, kind), default, tuple(choices))
    try:
        for each in given:
            graph.bind([found if each is default else replace(found, choices=())], {name: each})
    except BadInput as error:
        raise section.error(str(error)) from None
    return found


class Steps:
    """Collects a pipeline's steps, from a file or from the Python builder."""

    def __init__(self, file: File, defaults: Section) -> None:
        self._file, self._jobs = file, jobs.Jobs(file)
        self._steps: list[Step] = []
        self._files: list[flow.Files] = []
        self._defaults: dict[str, Any] = {}
        if defaults:
            self._defaults = _fields(defaults, _KEYS[""] - _ANY_STEP)
            self._jobs.spec(
                defaults, {k: v for k, v in self._defaults.items() if k not in _RUNNING}
            )
            jobs.arguments(defaults, self._defaults)
            _running(defaults, self._defaults)

    def linked(self) -> tuple[Step, ...]:
        self._check_results()
        return flow.linked(self._file, self._steps, self._files)

    def _check_results(self) -> None:
        """A command's result is always null, which nobody means to pass on."""
        commands = {s.name for s in self._steps if s.type == "Job" and s.job and not s.job.function}
        for step in (step for step in self._steps if b".Result" in bytes(step.arguments)):
            for it in references.mentioned(json.decode(step.arguments)):
                if it.name in commands and it.path[:1] == ("Result",):
                    problem = (
                        f"step {step.name}: {it.name} is a command, and only a function has a "
                        f"result: give it `property_files`, and use steps.{it.name}.files.NAME"
                    )
                    raise BadInput(located(self._file.source, problem))

    def add_all(self, steps: Section, branch: Branch | None) -> None:
        if isinstance(steps.value, list):
            for step in steps.each():
                self.add(str(step.need("name").text()), step, branch)
        else:
            for name, step in steps.rest():
                self.add(name, step, branch)

    def add(self, name: str, step: Section, branch: Branch | None) -> None:
        fields = _fields(step)
        kind = next((key for key in _KEYS if key in fields), "")
        if not fields.keys() <= _KEYS[kind]:
            _fields(step, _KEYS[kind])
        try:
            after = tuple(jobs.words(fields.get("after", [])))
        except BadInput as error:
            raise step.get("after").error(str(error)) from None
        files = flow.Files()
        if kind == "":
            made, files = self._job(step, fields)
        elif kind == "tune":
            made, files = self._tuning(name, step.get("tune"))
        elif kind == "arguments":
            made = self._typed(step, fields)
        elif kind == "register":
            request, files = self._request(step.get(kind))
            made = Step("", "RegisterModel", request, **_running(step, fields))
        elif kind == "fail":
            made = Step(
                "", "Fail", _raw({"ErrorMessage": step.get(kind).parsed(expressions.value)})
            )
        else:
            tests = [each.parsed(expressions.conditions) or [] for each in step.get(kind).each()]
            made = Step("", "Condition", _raw({"Conditions": [t for each in tests for t in each]}))
        self._steps.append(replace(made, name=name, after=after, branch=branch))
        self._files.append(files)
        if kind == "if":
            self.add_all(step.get("then"), Branch(name, True))
            self.add_all(step.get("else"), Branch(name, False))

    def _with_defaults(self, fields: dict[str, Any]) -> dict[str, Any]:
        merged = self._defaults | fields
        for key in ("env", "labels", "resources") if self._defaults else ():
            if isinstance(fields.get(key), dict):
                merged[key] = self._defaults.get(key, {}) | fields[key]
        return merged

    def _job(self, step: Section, fields: dict[str, Any]) -> tuple[Step, flow.Files]:
        fields = self._with_defaults(fields)
        if fields.keys().isdisjoint(("command", "function", "image", "roles")):
            raise step.error(
                "a step needs a command, a function, if, fail, register or tune, or else a type "
                "with arguments"
            )
        arguments = jobs.arguments(step, fields)
        spec = self._jobs.spec(step, {k: v for k, v in fields.items() if k not in _RUNNING})
        made = Step("", "Job", _raw(arguments), spec, **_running(step, fields))
        return made, self._jobs.files(spec, arguments, [file.path for file in made.property_files])

    def _tuning(self, name: str, tune: Section) -> tuple[Step, flow.Files]:
        trial = tune.need("trial")
        job, files = self._job(trial, _fields(trial, _JOB - _ANY_STEP))
        given = {"name": name} | tune.value | {"trial": {"command": "-"}}
        plan = replace(experiments.plan(Section(self._file, tune.place, given)), trial=job.job)
        return Step("", "Tuning", job.arguments, plan=plan), files

    def _typed(self, step: Section, fields: dict[str, Any]) -> Step:
        kind = step.need("type").one_of(*TYPES[1:])
        request = shaped(step.get("arguments"), dict[str, Any])
        try:
            arguments = strict_json.encode(expressions.value(request))
        except BadInput as error:
            raise step.get("arguments").error(str(error)) from None
        rest = {k: v for k, v in fields.items() if k not in {*_RUNNING, "type", "arguments"}}
        spec = self._jobs.spec(step, rest, is_plain=False) if rest else None
        return Step("", str(kind), arguments, spec, **_running(step, fields))

    def _request(self, register: Section) -> tuple[Raw, flow.Files]:
        def given(section: Section) -> Any:
            return section.parsed(expressions.value)

        model = given(register.get("model"))
        if isinstance(model, str) and "://" not in model:
            model = self._jobs.path(model)
        container = _set({"Image": given(register.get("image")), "ModelDataUrl": model})
        approval = register.get("approval")
        is_fixed = expressions.OPEN not in (approval.text() or "")
        request = {
            "ModelPackageGroupName": given(register.need("group")),
            "ModelPackageDescription": given(register.get("description")),
            "ModelApprovalStatus": approval.one_of("Approved", "Rejected", "PendingManualApproval")
            if is_fixed
            else given(approval),
            "InferenceSpecification": container and {"Containers": [container]},
            "CustomerMetadataProperties": {
                key: expressions.as_text(given(each))
                for key, each in register.get("metadata").rest()
            },
        }
        register.refuse_rest()
        return _raw(_set(request)), self._jobs.reading(model)


def _raw(value: Any) -> Raw:
    return Raw(json.encode(value))


def _set(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _fields(step: Section, allowed: set[str] | None = None) -> dict[str, Any]:
    if not isinstance(step.value, dict):
        raise step.error("write its fields under it, such as command: [echo, hi]")
    for key in (key for key in step.value if key not in allowed) if allowed else ():
        near = get_close_matches(key.lower().replace("-", "_"), allowed or (), 1, 0.7)
        remedy = f"did you mean {near[0]!r}?" if near else "remove it"
        if "if" in step.value and not near:
            remedy = "put the steps that depend on the condition under `then` and `else`"
        wrong = Section(step.file, (*step.place, key), None)
        raise wrong.error(f"this kind of step has no such field: {remedy}")
    return {key: value for key, value in step.value.items() if value is not None}


def _running(step: Section, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Step` that only one with a job has."""

    def part(key: str) -> Section:
        return Section(step.file, (*step.place, key), fields[key])

    found: dict[str, Any] = {}
    if "cache" in fields:
        word = str(part("cache").text()).lower()
        found["is_cached"] = word not in ("false", "no", "off")
        if found["is_cached"] and word not in ("true", "yes", "on"):
            found["cache_expiry"] = part("cache").parsed(parse_duration)
    if "retry" in fields:
        found["retries"] = tuple(map(_retry, part("retry").each()))
    if "property_files" in fields:
        files = part("property_files").rest()
        found["property_files"] = tuple(
            _property_file(*each, "arguments" in fields) for each in files
        )
    return found


def _retry(policy: Section) -> Retry:
    if not isinstance(policy.value, dict):
        return Retry(tuple(FAULTS), most=policy.whole(0, 20))
    faults = tuple(str(each.one_of(*FAULTS)) for each in policy.get("faults").each())
    backoff = policy.get("backoff")
    given: dict[str, Any] = {
        "interval": policy.get("interval").parsed(parse_duration),
        "backoff": shaped(backoff, float) if backoff else None,
        "most": policy.get("most").whole(0, 20),
        "expiry": policy.get("expiry").parsed(parse_duration),
    }
    policy.refuse_rest()
    if given["most"] is not None and given["expiry"] is not None:
        raise policy.error("give `most` or `expiry`, but not both")
    return Retry(faults or tuple(FAULTS), **{k: v for k, v in given.items() if v is not None})


def _property_file(name: str, file: Section, is_in_output: bool) -> PropertyFile:
    path = file.text()
    if not path or expressions.OPEN in path:
        raise file.error("write the path of a JSON file that the step makes, with no reference")
    if not is_in_output:
        return PropertyFile(name, path)
    output, _, inside = path.partition("/")
    if not inside:
        raise file.error("write OUTPUT/PATH: the name of one of its outputs, and a path in that")
    return PropertyFile(name, inside, output)
