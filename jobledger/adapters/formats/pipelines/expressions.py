"""The native notation for references and conditions, turned into a definition's."""

import ast
import re
from math import isfinite
from typing import Any

from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline.references import Key, keys

OPEN = "${{"
#: `$${{` stands for the three characters themselves.
_REFERENCE = re.compile(r"\$(\$\{\{)|\$\{\{(?:([^{}]*)\}\})?")
_RUN = {
    "id": "PipelineExecutionId",
    "name": "PipelineName",
    "started_at": "StartDateTime",
    "now": "CurrentDateTime",
}
_PROPERTIES: dict[Key, tuple[Key, ...]] = {
    "result": ("Result",),
    "job_id": ("JobId",),
    "outcome": ("Outcome",),
    "experiment_id": ("ExperimentId",),
    "best": ("Best",),
    "model": ("ModelArtifacts", "S3ModelArtifacts"),
}
_TOKEN = re.compile(
    r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\$\{\{|\}\}"""
    r"""|\b((?i:steps|parameters|run|execution)(?:\.[\w-]+|\[[^\]]*\])+)"""
)
_COMPARISONS = {
    ast.Eq: "Equals",
    ast.NotEq: "Equals",
    ast.Gt: "GreaterThan",
    ast.GtE: "GreaterThanOrEqualTo",
    ast.Lt: "LessThan",
    ast.LtE: "LessThanOrEqualTo",
}
_GRAMMAR = "compare references, numbers and quoted texts with == != < <= > >= in, and, or, not"


def written(path: tuple[Key, ...]) -> str:
    """What `keys` reads."""
    return "".join(
        f".{key}" if isinstance(key, str) and re.fullmatch(r"[\w-]+", key) else f"[{key!r}]"
        for key in path
    )


def reference(text: str) -> dict[str, Any]:
    root, *path = keys(text.strip()) or ("",)
    match str(root).lower(), *path:
        case "parameters", name:
            return {"Get": f"Parameters.{name}"}
        case "run" | "execution", str(name):
            return {"Get": f"Execution.{_RUN.get(name, name)}"}
        case "steps", step, "files", name, *inside:
            file = {"Get": _step(step) + written(("PropertyFiles", name))}
            where = written(tuple(inside)).removeprefix(".")
            return {"Std:JsonGet": {"PropertyFile": file, "Path": where}}
        case "steps", step, "outputs", name:
            outputs = f"ProcessingOutputConfig.Outputs[{str(name)!r}].S3Output.S3Uri"
            return {"Get": f"{_step(step)}.{outputs}"}
        case "steps", step, first, *inside:
            if first == "best" and inside:
                inside[0] = str(inside[0]).capitalize()
            return {"Get": _step(step) + written((*_PROPERTIES.get(first, (first,)), *inside))}
    raise BadInput(
        f"{text.strip()!r} is not a reference: write parameters.NAME, steps.STEP.result, "
        f"steps.STEP.files.NAME.KEY or run.id. For the characters {OPEN}, write ${OPEN}"
    )


def _step(name: Key) -> str:
    return "Steps." + written((str(name),)).removeprefix(".")


def parts(text: str) -> list[str | dict[str, Any]]:
    """Its plain stretches and its references, in order."""
    found: list[str | dict[str, Any]] = []
    plain, end = "", 0
    for match in _REFERENCE.finditer(text):
        plain, end = plain + text[end : match.start()] + (match[1] or ""), match.end()
        if not match[1]:
            if match[2] is None:
                raise BadInput(f"{text[match.start() :][:40]!r} is not closed: end it with }}}}")
            found += [plain, reference(match[2])]
            plain = ""
    return [each for each in (*found, plain + text[end:]) if each]


def value(given: Any) -> Any:
    """A reference that stands alone keeps the type of its value. Among other text, it is text."""
    if isinstance(given, str):
        if OPEN not in given:
            return given
        found = parts(given)
        return found[0] if len(found) == 1 else {"Std:Join": {"On": "", "Values": found}}
    if isinstance(given, dict):
        return {key: value(each) for key, each in given.items()}
    return [value(each) for each in given] if isinstance(given, list | tuple) else given


def conditions(text: str) -> list[dict[str, Any]]:
    """Those that must all hold. Python's parser reads the text, and nothing evaluates it."""
    names: dict[str, Any] = {"true": True, "false": False}

    def stand_in(token: re.Match[str]) -> str:
        if not token[2]:
            return token[1] or {OPEN: "(", "}}": ")"}[token[0]]
        names[name := f"_{len(names)}"] = reference(token[2])
        return name

    def operand(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            if node.id not in names:
                raise BadInput(f"{node.id} is not a reference: put a text in quotes")
            return names[node.id]
        found = ast.literal_eval(node)
        if not isinstance(found, str | int) and not (type(found) is float and isfinite(found)):
            raise ValueError
        return value(found)

    def every(node: ast.expr) -> list[dict[str, Any]]:
        match node:
            case ast.BoolOp(ast.And(), values):
                return [each for part in values for each in every(part)]
            case ast.BoolOp(ast.Or(), values):
                return [{"Type": "Or", "Conditions": [_one(every(part)) for part in values]}]
            case ast.UnaryOp(ast.Not(), inner):
                return [_not(_one(every(inner)))]
            case ast.Compare(left, operators, rights):
                return list(map(compared, [left, *rights], operators, rights))
        return [{"Type": "Equals", "LeftValue": operand(node), "RightValue": True}]

    def compared(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> dict[str, Any]:
        if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple):
            choices = list(map(operand, right.elts))
            found = {"Type": "In", "QueryValue": operand(left), "Values": choices}
        else:
            kind = _COMPARISONS[type(operator)]
            found = {"Type": kind, "LeftValue": operand(left), "RightValue": operand(right)}
        return _not(found) if isinstance(operator, ast.NotEq | ast.NotIn) else found

    try:
        return every(ast.parse(f"({_TOKEN.sub(stand_in, text)})", mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError, MemoryError, RecursionError) as error:
        if isinstance(error, BadInput):
            raise
        raise BadInput(f"{text[:80]!r} is not a condition: {_GRAMMAR}") from None


def _not(condition: dict[str, Any]) -> dict[str, Any]:
    return {"Type": "Not", "Expression": condition}


def _one(every: list[dict[str, Any]]) -> dict[str, Any]:
    """A definition has no And, except at the top."""
    return every[0] if len(every) == 1 else _not({"Type": "Or", "Conditions": [*map(_not, every)]})


def as_text(given: Any) -> Any:
    """For where SageMaker takes only a text, whatever the type of a reference's value."""
    is_bare = isinstance(given, dict) and "Std:Join" not in given
    return {"Std:Join": {"On": "", "Values": [given]}} if is_bare else given
