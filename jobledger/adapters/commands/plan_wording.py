"""An experiment's plan and search space, as `inspect` shows them."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, json, structs

from jobledger.adapters.client import views
from jobledger.domain.experiment import space
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.experiment.ranges import ARGUMENTS
from jobledger.domain.quantities import format_duration

_MOST_OPTIONS = 12


def summary(plan: Plan) -> dict[str, Any]:
    """Every field, defaults included."""
    return structs.asdict(plan) | {
        "search_space": json.decode(plan.search_space),
        "trial": plan.trial and views.spec_summary(plan.trial),
        "tuner": structs.asdict(plan.tuner),
        "early_stop": plan.early_stop and structs.asdict(plan.early_stop),
    }


def lines(plan: Plan) -> dict[str, object]:
    tuner, rule = plan.tuner, plan.early_stop
    settings = tuner.options | ({} if tuner.seed is None else {"seed": tuner.seed})
    factor = f", keeping one in {rule.factor}" if rule and rule.name == "halving" else ""
    return {
        "experiment": plan.name,
        "goal": f"{plan.goal} {'the result' if plan.metric == 'default' else plan.metric}",
        "target": None if plan.target is None else f"{plan.target:g}",
        "tuner": ", ".join([tuner.name, *(f"{key} {value}" for key, value in settings.items())]),
        "early stop": rule and f"{rule.name} from step {rule.first_step}{factor}",
        "concurrency": plan.concurrency,
        "max trials": plan.max_trials,
        "max duration": plan.max_duration and format_duration(plan.max_duration),
    }


def space_lines(search_space: Raw) -> dict[str, object]:
    size = space.load(search_space).size
    points = "infinitely many" if size is None else f"{size:,}" if size < 10**15 else "over 10^15"
    return {"search space": f"{points} point{'s' * (size != 1)}"} | {
        f"  {name}": text for name, text in _parameters(json.decode(search_space), "")
    }


def _parameters(notation: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, parameter in notation.items():
        if not isinstance(parameter, dict) or "_type" not in parameter:
            if name != space.NAME:
                yield prefix + name, _shown(parameter)
            continue
        type, values = parameter["_type"], parameter["_value"]
        if type != "choice":
            arguments = (f"{key} {it}" for key, it in zip(ARGUMENTS[type], values, strict=True))
            yield prefix + name, f"{type}: {', '.join(arguments)}"
            continue
        nested = [isinstance(option, dict) and space.NAME in option for option in values]
        shown = [_shown(it[space.NAME] if n else it) for it, n in zip(values, nested, strict=True)]
        more = f" and {len(shown) - _MOST_OPTIONS:,} more" if shown[_MOST_OPTIONS:] else ""
        yield prefix + name, f"choice: {', '.join(shown[:_MOST_OPTIONS])}{more}"
        for option, is_nested in zip(values, nested, strict=True):
            if is_nested:
                yield from _parameters(option, f"{prefix}{name}.{option[space.NAME]}.")


def _shown(value: object) -> str:
    return json.encode(value).decode()
