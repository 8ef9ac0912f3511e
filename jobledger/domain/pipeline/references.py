"""Finding and resolving `Get`, `Std:Join` and `Std:JsonGet`, and evaluating conditions."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from msgspec import json

from jobledger.domain.errors import BadInput

Key = str | int
_KEY = re.compile(r"""\.?([^.\[\]]+)|\[(-?\d{1,9})\]|\[\s*'([^']*)'\s*\]|\[\s*"([^"]*)"\s*\]""")
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "GreaterThan": operator.gt,
    "GreaterThanOrEqualTo": operator.ge,
    "LessThan": operator.lt,
    "LessThanOrEqualTo": operator.le,
}
CONDITIONS = ("Equals", *_COMPARISONS, "In", "Not", "Or")


class Reference(NamedTuple):
    text: str
    #: `Parameters`, `Execution` or `Steps`, if it is well formed.
    root: str
    name: str
    #: Into a step's properties.
    path: tuple[Key, ...]


class Scope(Protocol):
    def get(self, reference: Reference) -> Any: ...
    def document(self, reference: Reference) -> Any:
        """The content of the property file `Steps.STEP.PropertyFiles.NAME`."""


def keys(path: str) -> tuple[Key, ...]:
    """Of `Outputs['train'].S3Output.S3Uri`, or `metrics[0].value`."""
    if _KEY.sub("", path):
        raise BadInput(f"{path!r} is not a path: write names with dots, [0] or ['name']")
    return tuple(
        int(found[2]) if found[2] else next(each for each in found.groups() if each is not None)
        for found in _KEY.finditer(path)
    )


def parse(text: object) -> Reference:
    if not isinstance(text, str):
        raise BadInput(f"Get takes a text such as Parameters.NAME, not {text!r}")
    root, _, rest = text.partition(".")
    if root != "Steps":
        return Reference(text, root, rest, ())
    name, *path = keys(rest) or ("",)
    return Reference(text, root, str(name), tuple(path))


def _function(value: Any) -> tuple[str, Any] | None:
    if type(value) is dict and len(value) == 1:
        [(name, operand)] = value.items()
        if name == "Get" or name.startswith("Std:"):
            return name, operand
    return None


def _functions(value: Any) -> Iterator[tuple[str, Any]]:
    if function := _function(value):
        yield function
    for each in value.values() if type(value) is dict else value if type(value) is list else ():
        yield from _functions(each)


def mentioned(value: Any) -> Iterator[Reference]:
    return (parse(operand) for name, operand in _functions(value) if name == "Get")


def check(value: Any) -> None:
    """Raise for a function that could not be resolved."""
    for name, operand in _functions(value):
        if name == "Std:JsonGet":
            _property_file(operand)
        elif name == "Std:Join":
            if type(operand) is not dict or type(operand.get("Values")) is not list:
                raise BadInput("Std:Join needs a list of Values")
        elif name != "Get":
            raise BadInput(f"there is no function {name}: use Get, Std:Join or Std:JsonGet")


def _property_file(operand: Any) -> Reference:
    if type(operand) is dict and "S3Uri" in operand:
        raise BadInput("Std:JsonGet can read a step's PropertyFile, and not an S3Uri")
    named = _function(operand.get("PropertyFile")) if type(operand) is dict else None
    reference = parse(named[1]) if named and named[0] == "Get" else None
    if not reference or len(reference.path) != 2 or reference.path[0] != "PropertyFiles":
        raise BadInput("Std:JsonGet needs a PropertyFile that gets Steps.STEP.PropertyFiles.NAME")
    if not isinstance(operand.get("Path"), str):
        raise BadInput("Std:JsonGet needs a Path into its file")
    keys(operand["Path"].removeprefix("$"))
    return reference


def resolve(value: Any, scope: Scope, seen: dict[str, Any]) -> Any:
    """The value with its references replaced. `seen` is given what each of them came to."""
    name, operand = _function(value) or (None, value)
    if name == "Get":
        seen[operand] = scope.get(parse(operand))
        return seen[operand]
    if name == "Std:Join":
        parts = resolve(operand["Values"], scope, seen)
        return text(resolve(operand.get("On", ""), scope, seen)).join(map(text, parts))
    if name == "Std:JsonGet":
        file, path = _property_file(operand), operand["Path"].removeprefix("$")
        found = follow(scope.document(file), keys(path), file.text)
        seen[f"{file.text}:{path.lstrip('.')}"] = found
        return found
    if type(value) is dict:
        return {key: resolve(each, scope, seen) for key, each in value.items()}
    return [resolve(each, scope, seen) for each in value] if type(value) is list else value


def text(value: Any) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def follow(value: Any, path: tuple[Key, ...], whole: str) -> Any:
    """A name also picks from a list whose entries are named, as `Outputs['train']` does."""
    for key in path:
        if type(value) is list and isinstance(key, str):
            value = {name_of(each): each for each in value}
        is_index = type(value) is list and isinstance(key, int) and -len(value) <= key < len(value)
        if not (is_index or (type(value) is dict and key in value)):
            has = ", ".join(map(str, list(value)[:20])) if type(value) is dict else ""
            raise BadInput(f"{whole} has no {key!r}" + (f": it has {has}" if has else ""))
        value = value[key]
    return value


def name_of(entry: Any) -> str | None:
    names = (v for k, v in entry.items() if k.endswith("Name")) if type(entry) is dict else ()
    return next((name for name in names if isinstance(name, str)), None)


def check_conditions(conditions: Any) -> None:
    if type(conditions) is not list or not conditions:
        raise BadInput("a Condition needs a list of Conditions")
    for each in conditions:
        kind = each.get("Type") if type(each) is dict else None
        if kind not in CONDITIONS:
            raise BadInput(f"there is no condition {kind!r}: use {', '.join(CONDITIONS)}")
        if kind in ("Not", "Or"):
            check_conditions([each.get("Expression")] if kind == "Not" else each.get("Conditions"))
        elif kind == "In" and ("QueryValue" not in each or type(each.get("Values")) is not list):
            raise BadInput("In needs a QueryValue and a list of Values")
        elif kind != "In" and not each.keys() >= {"LeftValue", "RightValue"}:
            raise BadInput(f"{kind} needs a LeftValue and a RightValue")


def holds(condition: dict[str, Any]) -> bool:
    """Of a condition that is checked and resolved."""
    match kind := condition["Type"]:
        case "Not":
            return not holds(condition["Expression"])
        case "Or":
            return any(map(holds, condition["Conditions"]))
        case "In":
            return any(_equal(condition["QueryValue"], each) for each in condition["Values"])
        case "Equals":
            return _equal(condition["LeftValue"], condition["RightValue"])
    left, right = condition["LeftValue"], condition["RightValue"]
    if _kind(left) != _kind(right) or _kind(left) not in (float, str):
        raise BadInput(
            f"{kind} cannot compare {json.encode(left).decode()} with {json.encode(right).decode()}"
        )
    return _COMPARISONS[kind](left, right)


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def _equal(left: Any, right: Any) -> bool:
    """True is not 1, and "1" is not either."""
    return _kind(left) == _kind(right) and bool(left == right)
