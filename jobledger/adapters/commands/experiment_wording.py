"""Trials, and the events of experiments, in a few words."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import json

from jobledger.adapters.commands.terminal import plural
from jobledger.domain.quantities import format_duration

_NAME = "_name"


def figure(value: object) -> str:
    """Six digits of a number; JSON and CSV have them all."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) and value else json.encode(value).decode()


def flat(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A nested choice gives its option's name, and that option's parameters as `choice.name`."""
    found: dict[str, Any] = {}
    for name, value in parameters.items():
        found[name] = value
        if isinstance(value, dict) and _NAME in value:
            inner = {f"{name}.{key}": it for key, it in flat(value).items() if key != _NAME}
            if inner.keys().isdisjoint(parameters):
                found |= {name: value[_NAME]} | inner
    return found


def assignments(parameters: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={figure(value)}" for name, value in flat(parameters).items())


def _metric(value: float | None) -> str:
    return "no finite number" if value is None else figure(value)


def _with_reason(words: str) -> Callable[[dict[str, Any]], str]:
    return lambda data: f"{words}: {data['reason']}" if data.get("reason") else words


def _started(data: dict[str, Any]) -> str:
    plan = data["plan"]
    name = f"{plan['name']}, " if plan.get("name") else ""
    metric, tuner = plan.get("metric", "the result"), plan.get("tuner", {}).get("name", "random")
    return (
        f"for {data['owner']}: {name}{plan.get('goal', 'minimize')} {metric} over "
        f"{', '.join(plan.get('search_space', ()))} with the {tuner} tuner"
    )


def _changed(data: dict[str, Any]) -> str:
    def now(field: str) -> str:
        if (value := data["plan"].get(field)) is None:
            return "unset"
        if field == "search_space":
            return f"over {', '.join(value)}"
        return format_duration(value) if field == "max_duration" else figure(value)

    said = ", ".join(f"{field.replace('_', ' ')} {now(field)}" for field in data["fields"])
    return _with_reason(f"{said}, from trial {data['next_trial']} on")(data)


def _proposed(data: dict[str, Any]) -> str:
    job = f"as job {data['job']}: " if data.get("job") else ""
    return job + assignments(data.get("parameters", {}))


def _reported(data: dict[str, Any]) -> str:
    *earlier, last = data.get("values") or [None]
    return f"{plural(len(earlier) + 1, 'step')}{', the last' * bool(earlier)}: {_metric(last)}"


def _measured(data: dict[str, Any]) -> str:
    others = f" ({assignments(data['others'])})" if data.get("others") else ""
    return f"final metric: {_metric(data.get('value'))}{others}"


#: By type: an event's data in words.
EVENTS: dict[str, Callable[[dict[str, Any]], str]] = {
    "experiment.started": _started,
    "experiment.changed": _changed,
    "experiment.stopped": _with_reason("proposes no trials until it is resumed"),
    "experiment.resumed": _with_reason("proposes trials again"),
    "experiment.finished": lambda data: str(data["reason"]),
    "trial.proposed": _proposed,
    "trial.reported": _reported,
    "trial.measured": _measured,
    "trial.succeeded": lambda data: f"result: {figure(data['value'])}",
    "trial.stopped-early": lambda data: str(data["reason"]),
    "trial.failed": lambda data: str(data["reason"]),
    "trial.cancelled": lambda data: data.get("reason") or "its job was cancelled",
    "trial.rerun": _with_reason("waits for its turn to run again"),
    "trial.released": lambda _: "its turn has come",
}
