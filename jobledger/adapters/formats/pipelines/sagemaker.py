"""A SageMaker pipeline definition, as its SDK writes it."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import DecodeError, Raw, Struct, json

from jobledger.adapters.formats.experiments.section import Section, folded
from jobledger.adapters.formats.pipelines.shapes import shaped, stem
from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Origin
from jobledger.domain.job.work import PropertyFile
from jobledger.domain.pipeline.decisions import FAULTS
from jobledger.domain.pipeline.definition import Branch, Definition, Parameter, Retry, Step, Value

VERSION = "2020-12-01"
_AMOUNT = r"(?:(\d{{1,12}}(?:\.\d+)?){})?"
_DATE, _TIME = ("".join(map(_AMOUNT.format, units)) for units in ("YMWD", "HMS"))
_PERIOD = re.compile(rf"P?{_DATE}T?{_TIME}", re.ASCII)
_SECONDS = (365 * 86400, 30 * 86400, 7 * 86400, 86400, 3600, 60, 1)
_READ = {"Name", "Type", "Arguments", "DependsOn", "PropertyFiles", "RetryPolicies", "CacheConfig"}
_BRANCHES = ("ifsteps", "elsesteps")
_WORDS = {"DisplayName", "Description"}


class _Shape(Struct, rename="pascal", forbid_unknown_fields=True):
    pass


class _Parameter(_Shape):
    name: str
    type: Literal["String", "Integer", "Float", "Boolean"]
    default_value: Value | None = None
    enum_values: tuple[Value, ...] = ()


class _PropertyFile(_Shape):
    property_file_name: str
    output_name: str
    file_path: str


class _Retry(_Shape):
    exception_type: tuple[str, ...] | str
    interval_seconds: float = 1
    backoff_rate: float = 2
    max_attempts: int | None = None
    expire_after_min: float | None = None


class _Cache(_Shape):
    enabled: bool = False
    expire_after: str | None = None


class _Step(Struct, rename="pascal"):
    name: str
    type: str
    arguments: dict[str, Any] = {}
    depends_on: tuple[str, ...] | None = None
    property_files: tuple[_PropertyFile, ...] = ()
    retry_policies: tuple[_Retry, ...] = ()
    cache_config: _Cache | None = None


def is_definition(document: dict[str, Any]) -> bool:
    return "PipelineDefinition" in document or document.keys() >= {"Version", "Steps"}


def definition(top: Section) -> Definition:
    """What only SageMaker uses is in `origin.kept`, as JSON: the pipeline's, then each step's."""
    name = top.value.get("PipelineName")
    if "PipelineDefinition" in top.value:
        top = _unwrapped(top.get("PipelineDefinition"))
    _refuse_non_numbers(top)
    top.need("Version").one_of(VERSION)
    for declared in top.get("Parameters").each():
        kind = declared.need("Type")
        declared.value[kind.place[-1]] = kind.one_of("String", "Integer", "Float", "Boolean")
    parameters = tuple(
        Parameter(each.name, each.type, each.default_value, each.enum_values)
        for each in (shaped(it, _Parameter) for it in top.get("Parameters").each())
    )
    rest = {k: v for k, v in top.value.items() if k not in ("Version", "Parameters", "Steps")}
    if unknown := rest.keys() - {"Metadata", "PipelineExperimentConfig"}:
        top.warn(f"{', '.join(sorted(unknown))}: kept for an export, and not used")
    kept = [rest]
    steps = tuple(_steps(top.need("Steps"), None, kept))
    origin = Origin("sagemaker", top.file.source.path, tuple(json.encode(k).decode() for k in kept))
    return Definition(steps, name if isinstance(name, str) else stem(top), parameters, origin)


def _refuse_non_numbers(top: Section) -> None:
    """Python writes NaN and Infinity into JSON, and they would be stored as null."""
    try:
        strict_json.encode(top.value)
    except BadInput:
        raise top.error("it holds NaN or Infinity, which JSON lacks: write a number") from None


def _unwrapped(text: Section) -> Section:
    """DescribePipeline gives the definition as a string."""
    try:
        return Section(text.file, text.place, json.decode(shaped(text, str), type=dict))
    except DecodeError as error:
        raise text.error(f"this is not a definition in JSON ({error})") from None


def _steps(listed: Section, branch: Branch | None, kept: list[dict[str, Any]]) -> Iterator[Step]:
    for section in listed.each():
        step = shaped(section, _Step)
        arguments, cache = step.arguments, step.cache_config
        if rest := {k: v for k, v in section.value.items() if k not in _READ}:
            kept.append({"Name": step.name} | rest)
            if unknown := sorted(rest.keys() - _WORDS):
                said = f"step {step.name}: {', '.join(unknown)}: kept for an export, and not used"
                section.file.warnings.append(section.file.source.at(None, said))
        if step.type == "Condition":
            arguments = {k: v for k, v in arguments.items() if folded(k) not in _BRANCHES}
        has_expiry = cache and cache.expire_after is not None
        yield Step(
            step.name,
            step.type,
            Raw(json.encode(arguments)),
            after=step.depends_on or (),
            branch=branch,
            property_files=tuple(
                PropertyFile(each.property_file_name, each.file_path, each.output_name)
                for each in step.property_files
            ),
            retries=tuple(_retry(each, section) for each in step.retry_policies),
            is_cached=bool(cache and cache.enabled),
            cache_expiry=section.get("CacheConfig").get("ExpireAfter").parsed(period)
            if has_expiry
            else None,
        )
        if step.type == "Condition":
            for key, outcome in (("IfSteps", True), ("ElseSteps", False)):
                inside = section.get("Arguments").get(key)
                yield from _steps(inside, Branch(step.name, outcome), kept)


def _retry(policy: _Retry, step: Section) -> Retry:
    said, minutes = policy.exception_type, policy.expire_after_min
    faults = (said,) if isinstance(said, str) else said
    for fault in faults:
        if fault not in FAULTS:
            problem = f"there is no ExceptionType {fault!r}: use {', '.join(FAULTS)}"
            raise step.get("RetryPolicies").error(problem)
    expiry = None if minutes is None else minutes * 60
    return Retry(faults, policy.interval_seconds, policy.backoff_rate, policy.max_attempts, expiry)


def period(text: str) -> float:
    """Seconds, from `P30D` or `PT1H`, and from `p30d`, `T12H` or `10d`, which people write too."""
    clean = text.upper()
    if not clean.startswith(("P", "T")) and re.fullmatch(_TIME, clean):
        clean = f"T{clean}"  # With no P, `30m` is minutes.
    found = _PERIOD.fullmatch(clean)
    if not found or not any(found.groups()):
        raise BadInput(f"{text!r} is not a period: write one such as P30D, PT12H or 10d")
    return sum(float(n) * unit for n, unit in zip(found.groups(), _SECONDS, strict=True) if n)
