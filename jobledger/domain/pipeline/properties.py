"""What each type of step has for others to refer to, so that a wrong path shows at the start."""

from typing import Any

from jobledger.domain.pipeline.definition import Step
from jobledger.domain.pipeline.references import Key

_NAMES = {"Job": ("JobId", "Result"), "Condition": ("Outcome",), "Fail": ()}


def problem(step: Step, arguments: Any, path: tuple[Key, ...]) -> str | None:
    """What is wrong with a path into the step's properties. `arguments` are its own, decoded."""
    if path[:1] == ("PropertyFiles",):
        names = [file.name for file in step.property_files]
        if len(path) != 2 or path[1] not in names:
            return f"step {step.name}'s property files are {', '.join(names) or 'none'}"
        return None
    known = _NAMES.get(step.type)
    if known is not None and (not path or path[0] not in known):
        return f"a {step.type} step has {', '.join(known) or 'no properties'}"
    return None
