"""Experiments and trials, laid out for people and as rows for programs."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
from msgspec import json, structs

from jobledger.adapters.client.experiment_views import (
    CurveInfo,
    ExperimentInfo,
    TrialDetail,
    TrialInfo,
)
from jobledger.adapters.commands import data, plan_wording, plots, terminal, wording
from jobledger.adapters.commands.experiment_wording import assignments, figure, flat
from jobledger.domain.quantities import format_duration
from jobledger.engine.experiments.messages import Overview

_PLOT_WIDTH = 80
#: More parameters than this share one column of a table.
_MOST_COLUMNS = 6
_TRIAL_COLUMNS = [n for n in TrialInfo.__struct_fields__ if n not in ("parameters", "metrics")]


def progress(it: ExperimentInfo) -> str:
    of = f" of {it.max_trials:,}" if it.max_trials else ""
    counts = f" ({terminal.counted(it.trials)})" if it.trials else ""
    return f"{it.trial_count:,}{of}{counts}"


def time_spent(it: ExperimentInfo) -> str:
    limit = it.max_duration_seconds
    return format_duration(it.running_seconds) + (f" of {format_duration(limit)}" if limit else "")


def result(trial: TrialInfo) -> str:
    return f"{figure(trial.value)}, by trial {trial.id}: {assignments(trial.parameters)}"


def best_so_far(it: ExperimentInfo, width: int, height: int = 9) -> list[str]:
    values: list[float | None] = []
    for number, value in [*((i.number, i.value) for i in it.improvements), (it.trial_count, None)]:
        values += (values[-1:] or [None]) * (number - len(values)) + [value]
    return plots.line(values[:-1], 0, "trial", min(width, _PLOT_WIDTH), height)


def show(overview: Overview) -> None:
    it, plan = ExperimentInfo.of(overview), overview.experiment.plan
    planned = plan_wording.lines(plan)
    job = wording.spec_lines(plan.trial) if plan.trial else {"runs": "in a program that asks"}
    terminal.pairs(
        {
            "id": it.id,
            "name": it.name,
            "state": it.state,
            "reason": it.reason,
            "trials": progress(it),
            "best": it.best and result(it.best),
            **{name: planned[name] for name in ("goal", "target", "tuner", "early stop")},
            "concurrency": it.concurrency,
            **{name: job.get(name) for name in ("runs", "needs", "sites", "chdir")},
            "owner": it.owner,
            "started": it.started_at,
            "ended": it.ended_at,
            "ran": time_spent(it),
            **plan_wording.space_lines(plan.search_space),
        }
    )
    _plot("The best value so far", best_so_far(it, _width()))
    if it.reasons:
        print("\nWhat it waits for:")
        for reason in it.reasons:
            print(f"  {reason.code}: {terminal.printable(reason.message)}")


def _width() -> int:
    return shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else _PLOT_WIDTH


def _plot(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{terminal.coloured(terminal.printable(title), bold=True)}")
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        axis = line.find("┤") + 1 or line.find("│") + 1
        print(line[:axis] + click.style(line[axis:], "cyan") if is_coloured and axis else line)


def experiments_table(found: Iterable[ExperimentInfo]) -> None:
    terminal.table(
        ("id", "name", "state", "owner", "started", "best", "trials"),
        [
            (it.id, it.name, it.state, it.owner, it.started_at,
             it.best and figure(it.best.value), progress(it))
            for it in found
        ],
    )  # fmt: skip


def print_trials(trials: Sequence[TrialInfo], as_json: bool, as_csv: bool) -> bool:
    """In CSV, each parameter and metric is a column. False if neither was asked for."""
    if not as_csv:
        return data.print_rows(trials, (), as_json, as_csv)
    parameters = [_prefixed("param", flat(trial.parameters)) for trial in trials]
    metrics = [_prefixed("metric", trial.metrics) for trial in trials]
    blank = dict.fromkeys(name for each in (*parameters, *metrics) for name in each)
    rows = (
        structs.asdict(trial) | blank | own | measured
        for trial, own, measured in zip(trials, parameters, metrics, strict=True)
    )
    return data.print_rows(rows, [*_TRIAL_COLUMNS, *blank], as_json, as_csv)


def _prefixed(kind: str, values: dict[str, Any]) -> dict[str, Any]:
    """So no name is taken for one of our columns, or by a spreadsheet for a formula."""
    return {f"{kind}.{terminal.printable(name)}": value for name, value in values.items()}


def trials_table(trials: Sequence[TrialInfo]) -> None:
    points = [flat(trial.parameters) for trial in trials]
    names = list(dict.fromkeys(name for point in points for name in point))
    is_spread = len(names) <= _MOST_COLUMNS
    has_jobs, has_reasons = any(t.job for t in trials), any(t.reason for t in trials)

    def row(trial: TrialInfo, point: dict[str, Any]) -> list[object]:
        value = None if trial.value is None else figure(trial.value)
        if value is None and trial.last is not None:
            value = f"({figure(trial.last)})"
        spread = [figure(point[name]) if name in point else None for name in names]
        return [
            *(trial.id, trial.state, value, trial.steps, *[trial.job] * has_jobs),
            *(spread if is_spread else [assignments(trial.parameters)]),
            *[trial.reason] * has_reasons,
        ]

    terminal.table(
        [
            *("trial", "state", "value", "steps", *["job"] * has_jobs),
            *(map(terminal.printable, names) if is_spread else ["parameters"]),
            *["reason"] * has_reasons,
        ],
        map(row, trials, points),
    )


def show_trial(trial: TrialInfo) -> None:
    terminal.pairs(
        {
            "trial": trial.id,
            "state": trial.state,
            "reason": trial.reason,
            "value": None if trial.value is None else figure(trial.value),
            "metrics": assignments(trial.metrics),
            "steps": f"{trial.steps:,}" if trial.steps else None,
            "job": trial.job,
            "proposed": trial.proposed_at,
            "ended": trial.ended_at,
            "parameters": len(point := flat(trial.parameters)),
            # All their digits, since these are copied into the next run.
            **{f"  {name}": json.encode(value).decode() for name, value in point.items()},
        }
    )


def print_curve(curve: CurveInfo, as_json: bool, as_csv: bool) -> None:
    if as_csv:
        columns = {"value": curve.values} | _prefixed("metric", curve.metrics)
        rows = (
            dict(zip(columns, step, strict=True), step=number)
            for number, step in enumerate(zip(*columns.values(), strict=True), 1)
        )
        data.print_rows(rows, ["step", *columns], as_json, as_csv)
    elif as_json:
        data.print_json(TrialDetail.whole(curve))
    else:
        show_trial(curve.trial)
        width = min(_width(), _PLOT_WIDTH)
        _plot("Its value at each step", plots.line(curve.values, 1, "step", width))
        for name, values in list(curve.metrics.items())[:3]:
            _plot(name, plots.line(values, 1, "step", width, height=5))
        if len(curve.metrics) > 3:
            terminal.warn(f"It has {len(curve.metrics) - 3} more metrics: see --csv or --json.")
