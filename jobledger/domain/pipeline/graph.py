"""A definition's dependencies, and everything that can be checked before it runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from math import isfinite
from typing import Any

from msgspec import json

from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput, shortened
from jobledger.domain.pipeline import properties, references
from jobledger.domain.pipeline.definition import (
    MOST_STEPS,
    TYPES,
    Definition,
    Parameter,
    Step,
    Value,
)
from jobledger.domain.pipeline.references import Reference

EXECUTION = (
    *("PipelineName", "PipelineArn", "PipelineExecutionId", "PipelineExecutionArn"),
    *("StartDateTime", "CurrentDateTime", "TrainingJobName", "ProcessingJobName"),
)
_JOB_ARGUMENTS = {
    "command": list, "env": dict, "args": list, "kwargs": dict, "reads": list, "writes": list,
}  # fmt: skip
_MOST_PROBLEMS = 10


class Graph:
    """Steps are known by their places in the definition."""

    def __init__(self, definition: Definition) -> None:
        steps = self.steps = definition.steps
        self._parameters = [parameter.name for parameter in definition.parameters]
        self.places = {step.name: place for place, step in enumerate(steps)}
        self.needs: list[tuple[int, ...]] = []
        #: Of each step: the steps that it refers to.
        self.referred: list[dict[str, int]] = []
        #: What is wrong with the definition itself.
        self.problems = list(self._duplicates())
        #: Why a sound definition could not run here.
        self.obstacles: list[str] = []
        for step in steps:
            self._add(step)
        self.problems += self._cycle()

    def dependants(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.steps]
        for place, needs in enumerate(self.needs):
            for need in needs:
                found[need].append(place)
        return found

    def _duplicates(self) -> Iterator[str]:
        if not 0 < len(self.steps) <= MOST_STEPS:
            yield f"a pipeline needs from 1 to {MOST_STEPS:,} steps"
        for what, names in (
            ("step", [s.name for s in self.steps]),
            ("parameter", self._parameters),
        ):
            for name, count in Counter(names).items():
                if count > 1:
                    yield f"{count} {what}s have the name {name!r}"
                if not name.strip() or not name.isprintable():
                    yield f"{name!r} cannot name a {what}"

    def _add(self, step: Step) -> None:
        found: list[Reference] = []
        said: list[str] = []
        if step.type not in TYPES:
            self.obstacles.append(
                f"step {step.name} is of the type {step.type}, and only {', '.join(TYPES)} can run"
            )
        try:
            if strict_json.is_deeper(bytes(step.arguments)):
                raise BadInput(f"it may be nested {strict_json.DEEPEST} levels deep at most")
            arguments = json.decode(step.arguments)
            said += _shape_problems(step, arguments)
            found = list(references.mentioned(arguments))
        except (BadInput, RecursionError) as error:
            said.append(str(error))
        else:
            try:
                references.check(arguments)
            except BadInput as error:
                self.obstacles.append(f"step {step.name}: {error}")
        said += [f"{r.text}: {why}" for r in found if (why := self._reference_problem(r))]
        referred = {
            r.name: self.places[r.name]
            for r in found
            if r.root == "Steps" and r.name in self.places
        }
        named = [*step.after, *([step.branch.condition] if step.branch else [])]
        said += [
            f"it waits for {name!r}, and no step has that name"
            for name in named
            if name not in self.places
        ]
        if (
            step.branch
            and (place := self.places.get(step.branch.condition)) is not None
            and self.steps[place].type != "Condition"
        ):
            said.append(f"it is in a branch of {step.branch.condition}, which is no Condition")
        waits = [self.places[name] for name in named if name in self.places]
        self.needs.append(tuple(dict.fromkeys([*waits, *referred.values()])))
        self.referred.append(referred)
        self.problems += [f"step {step.name}: {each}" for each in said]

    def _reference_problem(self, reference: Reference) -> str | None:
        known: Sequence[str]
        if reference.root == "Steps":
            if reference.name not in self.places:
                return "no step has that name"
            other = self.steps[self.places[reference.name]]
            return properties.problem(other, json.decode(other.arguments), reference.path)
        if reference.root not in ("Parameters", "Execution"):
            return "a reference begins with Parameters, Execution or Steps"
        known = self._parameters if reference.root == "Parameters" else EXECUTION
        return None if reference.name in known else f"there are only {', '.join(known) or 'none'}"

    def _cycle(self) -> list[str]:
        try:
            TopologicalSorter(dict(enumerate(self.needs))).prepare()
        except CycleError as error:
            names = [self.steps[place].name for place in error.args[1]]
            shown = names if len(names) < 12 else [*names[:10], "…", names[-1]]
            return [f"these steps wait for each other in a cycle: {' → '.join(shown)}"]
        return []


def _shape_problems(step: Step, arguments: Any) -> Iterator[str]:
    if type(arguments) is not dict:
        raise BadInput("its arguments must be an object")
    if step.type == "Condition":
        references.check_conditions(arguments.get("Conditions"))
    if step.type == "Job" or step.plan is not None:
        for name, value in arguments.items():
            if type(value) is not _JOB_ARGUMENTS.get(name):
                yield f"{name!r} is not one of a job's arguments, or has the wrong form"
    if step.plan is not None and (step.type != "Tuning" or step.plan.trial is None):
        yield "only a Tuning step has an experiment, and that needs a job for its trials"
    if (job := step.job) and (job.array or job.after or job.hold or job.singleton or job.work):
        yield "its job cannot be an array, be held, or wait for other jobs"
    for retry in step.retries:
        is_timed = 0 <= retry.interval <= 86400 and 1 <= retry.backoff <= 100
        if not is_timed or not 0 <= (retry.most or 0) <= 20 or not 0 <= (retry.expiry or 0) < 10**9:
            yield "a retry policy may have 20 attempts, a day's interval and a backoff of 1 to 100"
    if not 0 <= (step.cache_expiry or 0) < 10**10:
        yield "its cache's expiry must be from 0 to 300 years"


def refuse(problems: Sequence[str]) -> None:
    if problems:
        more = f"; and {len(problems) - _MOST_PROBLEMS} more" * (len(problems) > _MOST_PROBLEMS)
        raise BadInput("; ".join(map(shortened, problems[:_MOST_PROBLEMS])) + more)


def bind(parameters: Sequence[Parameter], given: Mapping[str, Value]) -> dict[str, Value]:
    """Every parameter's value. A text, as from a command line, is read as the type asks."""
    names = [parameter.name for parameter in parameters]
    problems = [
        f"there is no parameter {name!r}: the pipeline has {', '.join(names) or 'none'}"
        for name in given
        if name not in names
    ]
    values: dict[str, Value] = {}
    for each in parameters:
        said = given.get(each.name, each.default)
        value = None if said is None else _typed(said, each.type)
        if said is None:
            problems.append(f"the parameter {each.name} has no default: give -p {each.name}=VALUE")
        elif value is None:
            problems.append(
                f"the parameter {each.name} is of the type {each.type}, and {said!r} is not"
            )
        elif each.choices and value not in [_typed(choice, each.type) for choice in each.choices]:
            choices = ", ".join(map(references.text, each.choices))
            problems.append(f"the parameter {each.name} must be one of {choices}, not {said!r}")
        else:
            values[each.name] = value
    refuse(problems)
    return values


def _typed(value: Value, kind: str) -> Value | None:
    if kind == "String":
        return value if isinstance(value, str) else None
    if kind == "Boolean":
        return {"true": True, "false": False}.get(references.text(value).strip().lower())
    try:
        number = (int if kind == "Integer" else float)(references.text(value))
        return number if isfinite(number) else None
    except (OverflowError, ValueError):
        return None
