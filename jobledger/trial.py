"""What a trial's code calls: its parameters in, and its metrics out.

It needs no database and only the standard library, so this file can be copied into an image.
"""

import json
import os
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, SupportsFloat

__all__ = ["experiment", "finish", "number", "parameters", "report"]

#: The variables that a trial's job gets. The last names a file, and is not always set.
EXPERIMENT, NUMBER = "JOBLEDGER_EXPERIMENT", "JOBLEDGER_TRIAL"
PARAMETERS, METRICS = "JOBLEDGER_PARAMETERS", "JOBLEDGER_METRICS"
#: What the line of a metric begins with.
STEP, FINAL = "jobledger-step:", "jobledger-final:"

Metric = SupportsFloat | Mapping[str, SupportsFloat]


def parameters(defaults: Mapping[str, Any] | None = None, /, **more: Any) -> dict[str, Any]:
    """This trial's parameters, over the defaults. Outside an experiment, just the defaults."""
    # Never cached, since one process runs many trials of a function.
    return {**(defaults or {}), **more, **json.loads(os.environ.get(PARAMETERS) or "{}")}


def number() -> int | None:
    """This trial's number in its experiment. None outside one."""
    return int(text) if (text := os.environ.get(NUMBER)) else None


def experiment() -> int | None:
    """The id of this trial's experiment. None outside one."""
    return int(text) if (text := os.environ.get(EXPERIMENT)) else None


def report(metric: Metric | None = None, /, **others: SupportsFloat) -> None:
    """Record one step, such as an epoch. Outside an experiment it is printed."""
    _send(f"{STEP} {_encoded(metric, others)}\n")


def finish(metric: Metric | None = None, /, **others: SupportsFloat) -> None:
    """Record the final metric, which counts if the job then succeeds. The program goes on."""
    _send(f"{FINAL} {_encoded(metric, others)}\n")


def _encoded(metric: Metric | None, others: Mapping[str, SupportsFloat]) -> str:
    named: dict[str, float] = {}
    if isinstance(metric, Mapping):
        others = {**metric, **others}
    elif metric is not None or not others:
        if (value := _number(metric)) is None:
            raise TypeError(f"a metric is a number or a mapping of numbers, not {metric!r:.80}")
        if not others:
            return repr(value)
        named["default"] = value
    for key, each in others.items():
        if (value := _number(each)) is not None:
            named[str(key)] = value
        else:
            # Hours of training are not thrown away for a label among its numbers.
            warnings.warn(f"metric {key!r} is left out, as it is not one number", stacklevel=3)
    return json.dumps(named)


def _number(value: Any) -> float | None:
    try:
        # Unlike `float`, this takes any array of one element, and a tensor with a gradient.
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def _send(line: str) -> None:
    if NUMBER not in os.environ:
        print(line, end="", flush=True)
        return
    # One write keeps a line whole among threads and processes.
    data = line.encode()
    try:
        with open(os.environ[METRICS], "ab", buffering=0) as file:
            if file.write(data) == len(data):
                return
    except (KeyError, OSError):
        pass  # In a pod or a container, stdout is all that the worker sees.
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    while data:
        data = data[os.write(1, data) :]
