"""Experiments, with their progress, their curves and their parameters."""

from collections.abc import Sequence
from typing import Any

from jobledger.adapters.client.experiment import Experiment
from jobledger.adapters.client.experiment_views import ExperimentInfo, TrialInfo
from jobledger.adapters.console import charts
from jobledger.adapters.console.visit import Page, Visit

#: More than this many of each would be slow, and no clearer.
_POINTS, _LINES, _CURVES, _ROWS, _AXES = 1000, 200, 24, 25, 11


def listing(visit: Visit) -> Page:
    return Page("experiments", {"experiments": visit.ledger.experiments(**visit.past)[::-1]})


def experiment(visit: Visit) -> Page:
    handle = visit.ledger.experiment(visit.names["id"])
    it, trials = handle.show(**visit.past), handle.trials(**visit.past)
    sign = -1 if it.goal == "maximize" else 1
    ranked = sorted((t for t in trials if t.value is not None), key=lambda t: sign * (t.value or 0))
    is_by_value = visit.text("order") != "latest" and bool(ranked)
    return Page(
        "experiment",
        {
            "it": it,
            "rows": ranked[:_ROWS] if is_by_value else trials[: -_ROWS - 1 : -1],
            "is_by_value": is_by_value,
            "progress": _progress(it, ranked, len(trials)) if ranked else None,
            "curves": _curves(visit, handle, ranked[:3], trials),
            "parallel": _parallel(it, ranked) if len(ranked) > 1 else None,
        },
    )


def _progress(it: ExperimentInfo, ranked: Sequence[TrialInfo], count: int) -> dict[str, Any]:
    shown = ranked[:: len(ranked) // _POINTS + 1]
    plane = charts.plane([(0, ranked[0].value or 0), *((t.number, t.value or 0) for t in shown)])
    x, y = plane["x"], plane["y"]
    ends = [*(each.number for each in it.improvements[1:]), min(count - 1, x.high)]
    line = [
        (x(number), y(each.value))
        for each, end in zip(it.improvements, ends, strict=True)
        for number in (each.number, end)
    ]
    return plane | {
        "dots": [(x(t.number), y(t.value), t) for t in shown],
        "best": charts.path(line),
    }


def _curves(
    visit: Visit, handle: Experiment, best: Sequence[TrialInfo], trials: Sequence[TrialInfo]
) -> dict[str, Any] | None:
    latest = [trial for trial in trials if trial.steps and trial not in best][-_CURVES:]
    series = []
    for trial in (*latest, *(each for each in best[::-1] if each.steps)):
        values = handle.curve(trial.number, **visit.past).values
        if points := [(n, value) for n, value in enumerate(values, 1) if value is not None]:
            series.append((trial, points))
    if not series:
        return None
    plane = charts.plane([point for _, points in series for point in points])
    x, y = plane["x"], plane["y"]
    lines = [
        (
            trial,
            "best" if [trial] == best[:1] else trial.state,
            charts.path([(x(n), y(v)) for n, v in points]),
        )
        for trial, points in series
    ]
    return plane | {"lines": lines}


def _parallel(it: ExperimentInfo, ranked: Sequence[TrialInfo]) -> dict[str, Any]:
    shown = ranked[:: len(ranked) // _LINES + 1][::-1]
    names = list(dict.fromkeys(name for trial in shown for name in trial.parameters))[:_AXES]

    def plain(value: Any) -> Any:
        return value.get("_name", "…") if isinstance(value, dict) else value

    rows = [[*(plain(t.parameters.get(name, "-")) for name in names), t.value] for t in shown]
    logarithmic = [
        name for name, each in it.search_space.items() if "log" in str(each.get("_type"))
    ]
    metric = "value" if it.metric == "default" else it.metric
    found = charts.parallel([*names, metric], rows, logarithmic, 1100)
    # From the worst quarter to the best, and then the best of all.
    shades = [f"q{4 * n // len(shown)}" for n in range(len(shown) - 1)] + ["best"]
    return found | {"lines": list(zip(shown, shades, found["lines"], strict=True))}
