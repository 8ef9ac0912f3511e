"""What each type of step has for others to refer to, so that a wrong path shows at the start."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from msgspec import json

from jobledger.domain.pipeline.definition import Step
from jobledger.domain.pipeline.references import Key, name_of
from jobledger.domain.pipeline.response_shapes import SHAPES

_NAMES = {"Job": ("JobId", "Result"), "Condition": ("Outcome",), "Fail": ()}
RESPONSES = {
    "Processing": ("DescribeProcessingJobResponse",),
    "Training": ("DescribeTrainingJobResponse",),
    "Transform": ("DescribeTransformJobResponse",),
    "Model": ("DescribeModelOutput",),
    "RegisterModel": ("DescribeModelPackageOutput",),
    "Tuning": (
        "DescribeHyperParameterTuningJobResponse",
        "ListTrainingJobsForHyperParameterTuningJobResponse",
    ),
}
_OURS = {"Tuning": {"ExperimentId": "", "Best": "Best"}, "Model": {}, "RegisterModel": {}}
_SHAPES = SHAPES | {"Best": {"Number": "", "Parameters": "*", "Value": ""}}
#: The lists that a response repeats from its request, so that their entries are known already.
_DECLARED = ("Outputs", "ProcessingInputs", "InputDataConfig")


def problem(step: Step, arguments: Any, path: tuple[Key, ...]) -> str | None:
    """What is wrong with a path into the step's properties. `arguments` are its own, decoded."""
    if path[:1] == ("PropertyFiles",):
        names = [file.name for file in step.property_files]
        if len(path) != 2 or path[1] not in names:
            return f"step {step.name}'s property files are {', '.join(names) or 'none'}"
        return None
    if step.type not in RESPONSES:
        known = _NAMES.get(step.type)
        if known is not None and (not path or path[0] not in known):
            return f"a {step.type} step has {', '.join(known) or 'no properties'}"
        return None
    if not path:
        return f"name one of step {step.name}'s properties"
    members = dict(_OURS.get(step.type, {"JobId": ""}))
    if step.plan is None:
        for response in RESPONSES[step.type]:
            members |= SHAPES[response]
        return _walk(f"a {step.type} step", members, arguments, path)
    if path[:2] == ("Best", "Parameters") and len(path) > 2:
        space = json.decode(step.plan.search_space)
        if path[2] not in space:
            return _lacks("its search space", path[2], space)
    return _walk("a Tuning step", members, None, path)


def _walk(whole: str, members: dict[str, str], request: Any, path: tuple[Key, ...]) -> str | None:
    """`request` is the same part of the step's arguments, if they have it."""
    key, rest = path[0], path[1:]
    written = request.get(key) if type(request) is dict else None
    if key not in members:
        # The service may have gained a member since the table was made.
        return None if written is not None else _lacks(whole, key, members)
    shape = members[str(key)]
    if not rest or shape == "*":
        return None
    if not shape:
        return f"{key} is a single value, and has no {rest[0]!r}"
    if not shape.endswith("[]"):
        is_unasked = key == "ProcessingOutputConfig" and written is None
        return _walk(str(key), _SHAPES[shape], {"Outputs": []} if is_unasked else written, rest)
    members, entry = _SHAPES[shape.removesuffix("[]")], rest[0]
    if key in _DECLARED and type(written) is list:
        names = list(map(name_of, written))
        if isinstance(entry, int) and not -len(names) <= entry < len(names):
            return f"the step declares only {len(names)} {key}"
        if isinstance(entry, str) and entry not in names and None not in names:
            declared = ", ".join(map(str, names)) or "none"
            return f"the step declares no {entry!r} among its {key}: it has {declared}"
    elif entry in members:
        return f"{key} is a list: pick from it with [0] or ['name']"
    return _walk(f"an entry of {key}", members, None, rest[1:]) if rest[1:] else None


def _lacks(whole: str, key: Key, names: Iterable[str]) -> str:
    known = list(names)
    near = get_close_matches(str(key), known, 1)
    listed = ", ".join(known[:12]) + ", …" * (len(known) > 12)
    return f"{whole} has no {key!r}: " + (
        f"did you mean {near[0]}?" if near else f"it has {listed}"
    )
