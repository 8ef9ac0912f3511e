"""A pipeline's definition, as `inspect` shows it."""

import shlex
from collections.abc import Iterator
from typing import Any

from msgspec import json, to_builtins

from jobledger.adapters.client import views
from jobledger.adapters.commands import plan_wording, terminal
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.domain.pipeline.graph import Graph
from jobledger.domain.pipeline.references import text

_MOST_ROWS = 200
_SIGNS = {
    "Equals": "==",
    "GreaterThan": ">",
    "GreaterThanOrEqualTo": ">=",
    "LessThan": "<",
    "LessThanOrEqualTo": "<=",
}


def _needs(graph: Graph) -> Iterator[tuple[Step, list[str]]]:
    for step, needs in zip(graph.steps, graph.needs, strict=True):
        yield step, [graph.steps[need].name for need in needs]


def summary(definition: Definition, graph: Graph) -> dict[str, Any]:
    return {
        "name": definition.name,
        "parameters": {
            each.name: {"type": each.type, "default": each.default, "choices": each.choices}
            for each in definition.parameters
        },
        "steps": [
            {
                "name": step.name,
                "type": step.type,
                "needs": needs,
                "branch": to_builtins(step.branch),
                "arguments": json.decode(step.arguments),
                "job": step.job and views.spec_summary(step.job),
                "experiment": step.plan and plan_wording.summary(step.plan),
                "property_files": to_builtins(step.property_files),
                "retries": to_builtins(step.retries),
                "is_cached": step.is_cached,
                "cache_seconds": step.cache_expiry,
            }
            for step, needs in _needs(graph)
        ],
        "problems": graph.problems,
        "obstacles": graph.obstacles,
    }


def show(definition: Definition, graph: Graph) -> None:
    edges = sum(map(len, graph.needs))
    terminal.pairs({"pipeline": definition.name, "steps": len(graph.steps), "edges": edges})
    if definition.parameters:
        print()
        terminal.table(
            ("parameter", "type", "default"),
            (
                (p.name, p.type, "(required)" if p.default is None else text(p.default))
                for p in definition.parameters
            ),
        )
    print()
    rows = [
        (
            step.name,
            step.type,
            ", ".join(needs[:3]) + f" and {len(needs) - 3} more" * (len(needs) > 3),
            step.branch and ("if " if step.branch.outcome else "unless ") + step.branch.condition,
            "" if graph.problems and step.type == "Condition" else _does(step),
        )
        for (step, needs), _ in zip(_needs(graph), range(_MOST_ROWS), strict=False)
    ]
    terminal.table(("step", "type", "needs", "when", "does"), rows)
    if len(graph.steps) > _MOST_ROWS:
        terminal.say(f"and {len(graph.steps) - _MOST_ROWS:,} more steps, which --json gives")


def _does(step: Step) -> str:
    given = json.decode(step.arguments)
    job = step.spec
    if step.type == "Condition":
        return " and ".join(map(_condition, given["Conditions"]))
    if job and (step.plan or step.type == "Job"):
        words = [shlex.quote(w) if type(w) is str else _value(w) for w in given.get("command", ())]
        return " ".join(" ".join(words).split()) or job.function or job.image or ""
    return _value(given.get("ErrorMessage") or given.get("ModelPackageGroupName") or "")


def _value(value: Any) -> str:
    match value:
        case {"Get": name}:
            return f"<{name}>"
        case {"Std:JsonGet": {"PropertyFile": {"Get": file}, "Path": path}}:
            return f"<{file}:{path}>"
        case {"Std:JsonGet": {"Path": path}}:
            return f"<{path}>"
        case {"Std:Join": {"Values": list(values)} as join}:
            return _value(join.get("On", "")).join(map(_value, values))
    return text(value)


def _condition(test: dict[str, Any]) -> str:
    if test["Type"] == "Not":
        return f"not ({_condition(test['Expression'])})"
    if test["Type"] == "Or":
        return f"({' or '.join(map(_condition, test['Conditions']))})"
    if test["Type"] == "In":
        return f"{_value(test['QueryValue'])} in [{', '.join(map(_value, test['Values']))}]"
    return f"{_value(test['LeftValue'])} {_SIGNS[test['Type']]} {_value(test['RightValue'])}"
