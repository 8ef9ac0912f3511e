"""`experiment`, and those of its commands that start and steer one."""

import sys
from typing import Any

import click

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.experiment import Experiment
from jobledger.adapters.client.experiment_views import ExperimentInfo
from jobledger.adapters.commands import (
    data,
    experiment_progress,
    experiment_queries,
    experiment_view,
    terminal,
    working_here,
)
from jobledger.adapters.commands.command import (
    Group,
    interrupt_on_termination,
    open_ledger,
    options,
)
from jobledger.domain.errors import Refused
from jobledger.domain.event import PRESENT
from jobledger.domain.quantities import parse_duration

_LIFTED = "none"


class _Limit(click.ParamType):  # type: ignore[type-arg]
    """A number or a duration, or `none`."""

    def __init__(self, name: str, kind: "click.ParamType | None") -> None:  # type: ignore[type-arg]
        self.name, self._kind = name, kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).strip().lower() == _LIFTED:
            return _LIFTED
        return self._kind.convert(value, param, ctx) if self._kind else value


_limit_options = options(
    click.option("--concurrency", type=click.IntRange(1), help="How many trials at once."),
    click.option("--max-trials", type=_Limit("N", click.IntRange(1)), help="Or `none`."),
    click.option("--max-duration", type=_Limit("DURATION", None), help="Such as 8h, or `none`."),
    click.option(
        "--target", type=_Limit("VALUE", click.FLOAT), help="End at a value this good, or `none`."
    ),
)
_change_options = options(
    _limit_options,
    click.option("--search-space", metavar="FILE", help="The space of the trials to come."),
)
_wait_options = working_here.wait_options("trials")
_reason_option = click.option("--reason", help="Recorded with the change.")


def _fields(given: dict[str, Any]) -> dict[str, Any]:
    found = {name: value for name, value in given.items() if value is not None}
    found |= {name: None for name in found.keys() - {"search_space"} if found[name] == _LIFTED}
    if found.get("max_duration") is not None:
        found["max_duration"] = parse_duration(found["max_duration"])
    return found


@click.group(cls=Group)
def experiment() -> None:
    """Search for the best parameters, with a trial for each set."""


@experiment.command()
@click.argument("file", type=click.Path(readable=False))
@click.option("--site", help="Where trials run, whatever platform the file names.")
@click.option("--tuner", help="random, grid, batch, tpe or cmaes, in place of the file's.")
@click.option("--seed", type=click.IntRange(0), help="Default: the file's, or a new one.")
@click.option("--key", help="Makes a repeat harmless: the same key gives the same experiment.")
@_limit_options
@_wait_options
def start(
    file: str,
    site: str | None,
    key: str | None,
    wait: bool,
    slots: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Start an experiment from our own file or an NNI configuration, and print its id.

    With --wait it works on that experiment alone, and exits with 1 if no trial succeeded.
    Ctrl-C then stops the experiment, which can be resumed.
    """
    from jobledger.adapters.client import fitting, launching

    working_here.check_slots(wait, slots)
    fields, ledger = _fields(given), open_ledger()
    plan, warnings = launching.from_file(ledger.port, file, site, fields)
    for warning in warnings:
        terminal.warn(f"warning: {warning}")
    if wait:
        if plan.trial is None:
            raise Refused(f"{file} has no `trial` for --wait to run")
        site = fitting.site_for(ledger.port, plan.trial, "a trial", site, slots)
    it = Experiment(ledger, launching.launch(ledger.port, plan, key, with_import_path=False))
    if wait:
        return _work(ledger, it, site, slots, as_json)
    now = it.show()
    if as_json:
        data.print_json(now)
    else:
        print(now.id)
    _leave(now)


@experiment.command()
@click.argument("id")
@click.option("--rerun-failed", is_flag=True, help="Run again the trials whose jobs failed.")
@_change_options
@_wait_options
@_reason_option
def resume(id: str, wait: bool, slots: int | None, as_json: bool, **given: Any) -> None:
    """Go on with an experiment that was stopped, has crashed, or has finished.

    Trials that were cut short run again, with the same numbers and parameters.
    """
    working_here.check_slots(wait, slots)
    rerun_failed, reason = given.pop("rerun_failed"), given.pop("reason")
    fields, ledger = _fields(given), open_ledger()
    it = ledger.experiment(id)
    site = it.site_to_work_at(None, slots) if wait else None
    failed = {trial.id: trial for trial in it.trials("failed")} if rerun_failed else {}
    now = it.resume(rerun_failed=rerun_failed, reason=reason, **fields)
    if left := failed and [t for t in it.trials("failed") if failed.get(t.id) == t]:
        terminal.warn(
            f"warning: {terminal.plural(len(left), 'trial')} stayed failed, such as {left[0].id}. "
            "A job that succeeded with no result, or must never run twice, is not run again."
        )
    if wait:
        return _work(ledger, it, site, slots, as_json)
    _confirm(now, as_json)
    _leave(now)


@experiment.command()
@click.argument("id")
@_reason_option
def stop(id: str, reason: str | None, as_json: bool) -> None:
    """Cancel an experiment's open trials, and propose no more until it is resumed."""
    _confirm(open_ledger().experiment(id).stop(reason=reason), as_json)


@experiment.command("set")
@click.argument("id")
@_change_options
@_reason_option
def change(id: str, reason: str | None, as_json: bool, **given: Any) -> None:
    """Change an experiment's limits, concurrency, target or search space."""
    if not (fields := _fields(given)):
        raise click.UsageError("say what to change, as in --max-trials 100")
    now = open_ledger().experiment(id).change(reason=reason, **fields)
    _confirm(now, as_json)
    if now.state != "running":
        terminal.warn(f"It proposes no trials until `jobledger experiment resume {now.id}`.")


def _confirm(now: ExperimentInfo, as_json: bool) -> None:
    if as_json:
        return data.print_json(now)
    state = f"{'has' if now.state == 'finished' else 'is'} {terminal.coloured(now.state)}"
    print(f"Experiment {now.id} {state}. Trials: {experiment_view.progress(now)}.")


def _leave(now: ExperimentInfo) -> None:
    """Say what keeps the experiment from going on by itself."""
    sys.stdout.flush()
    codes = {reason.code for reason in now.reasons}
    if now.state == "stopped":
        why = now.reason or f"`jobledger experiment resume {now.id}` goes on with it"
        raise Refused(f"experiment {now.id} is stopped: {why}")
    if codes & {"never", "too-big", "no-trial", "no-worker"}:
        for reason in now.reasons:
            terminal.warn(f"warning: {reason.message}")
    if "no-worker" in codes:
        terminal.warn(f"Or run its trials here: jobledger experiment resume {now.id} --wait")


def _work(
    ledger: Client, it: Experiment, site: str | None, slots: int | None, as_json: bool
) -> None:
    try:
        interrupt_on_termination()
        terminal.warn(f"Working on experiment {it.id} at site {site}.")
        with experiment_progress.shown(it) as on_progress:
            end = it.work(site=site, slots=slots, on_progress=on_progress)
    except KeyboardInterrupt as interrupt:
        it.stop_for(interrupt)
        raise
    experiment_queries.show_overview(ledger, it.id, PRESENT, as_json)
    if end.best is None:
        sys.stdout.flush()
        _explain_failure(ledger, it)
        sys.exit(1)


def _explain_failure(ledger: Client, it: Experiment) -> None:
    terminal.warn("No trial succeeded.")
    for trial in it.trials("failed")[:1]:
        terminal.warn(f"Trial {trial.id} failed: {trial.reason}. See `jobledger logs {trial.id}`.")
        working_here.show_last_words(ledger, trial.id, "    ")


for _query in (
    experiment_queries.list_experiments,
    experiment_queries.show,
    experiment_queries.trials,
    experiment_queries.best,
):
    experiment.add_command(_query)
