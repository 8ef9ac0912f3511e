"""`experiment`."""

import sys
from typing import Any

import click

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.connection import experiment_number, trial_numbers
from jobledger.adapters.client.experiment import Experiment
from jobledger.adapters.client.experiment_views import STATES, ExperimentInfo
from jobledger.adapters.commands import (
    data,
    experiment_progress,
    experiment_view,
    selection,
    terminal,
)
from jobledger.adapters.commands.command import (
    Group,
    interrupt_on_termination,
    open_ledger,
    options,
)
from jobledger.domain.errors import Refused
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.quantities import parse_duration
from jobledger.engine.messages import CHUNK

_PAGE = 25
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
_wait_options = options(
    click.option("--wait", is_flag=True, help="Run its trials here until it ends."),
    click.option("--slots", type=click.IntRange(1), help="CPUs for --wait to use. Default: all."),
)
_reason_option = click.option("--reason", help="Recorded with the change.")
_page_option = click.option("--limit", "-n", type=click.IntRange(1), help="Only the newest N.")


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
@_limit_options
@_wait_options
def start(
    file: str, site: str | None, wait: bool, slots: int | None, as_json: bool, **given: Any
) -> None:
    """Start an experiment from our own file or an NNI configuration, and print its id.

    With --wait it works on that experiment alone, and exits with 1 if no trial succeeded.
    Ctrl-C then stops the experiment, which can be resumed.
    """
    from jobledger.adapters.client import fitting, launching

    _check_slots(wait, slots)
    fields, ledger = _fields(given), open_ledger()
    plan, warnings = launching.from_file(ledger.port, file, site, fields)
    for warning in warnings:
        terminal.warn(f"warning: {warning}")
    if wait:
        if plan.trial is None:
            raise Refused(f"{file} has no `trial` for --wait to run")
        site = fitting.site_for(ledger.port, plan.trial, "a trial", site, slots)
    it = Experiment(ledger, launching.launch(ledger.port, plan, with_import_path=False))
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
    _check_slots(wait, slots)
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


def _check_slots(wait: bool, slots: int | None) -> None:
    if slots and not wait:
        raise click.UsageError("--slots is for the worker that --wait runs: add --wait")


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
        raise Refused(f"experiment {now.id} is stopped: {now.reason}")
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
    _show(ledger, it.id, PRESENT, as_json)
    if end.best is None:
        sys.stdout.flush()
        _explain_failure(ledger, it)
        sys.exit(1)


def _explain_failure(ledger: Client, it: Experiment) -> None:
    terminal.warn("No trial succeeded.")
    for trial in it.trials("failed")[:1]:
        terminal.warn(f"Trial {trial.id} failed: {trial.reason}. See `jobledger logs {trial.id}`.")
        for reason in ledger.why(trial.id).reasons:
            for line in reason.message.split("\n") if reason.code == "stderr" else ():
                terminal.warn(f"    {line}")


@experiment.command("list")
@selection.past_options
@_page_option
@data.csv_option
def list_experiments(limit: int | None, as_json: bool, as_csv: bool, **past: Any) -> None:
    """List the newest experiments. With --json or --csv, all of them."""
    found = open_ledger().experiments(**past)
    rows = found[-limit:] if limit else found
    if data.print_rows(rows, ExperimentInfo.__struct_fields__[:-2], as_json, as_csv):
        return
    if not found:
        return terminal.warn(f"There {_were(past)} no experiments.")
    experiment_view.experiments_table(_newest(found, limit))
    _say_if_more(found, limit)


@experiment.command()
@click.argument("id")
@selection.past_options
def show(id: str, as_json: bool, **past: Any) -> None:
    """Show how an experiment stands, and what blocks it. With an id like 3.17, one trial."""
    if trial_numbers(id):
        return _curve(id, as_json, False, past)
    ledger = open_ledger()
    _show(ledger, id, ledger.cut(**past), as_json)


def _show(ledger: Client, id: str, cut: Cut, as_json: bool) -> None:
    overview = ledger.port.experiments.overview(experiment_number(id), cut)
    if as_json:
        return data.print_json(ExperimentInfo.of(overview))
    experiment_view.show(overview)


@experiment.command()
@click.argument("id")
@click.option("--state", multiple=True, help=f"Any of {', '.join(STATES)}.")
@selection.past_options
@_page_option
@data.csv_option
def trials(
    id: str, state: tuple[str, ...], limit: int | None, as_json: bool, as_csv: bool, **past: Any
) -> None:
    """List an experiment's trials. With an id like 3.17, show what that one reported.

    A value in brackets is the latest step's, of a trial that has no result.
    """
    if trial_numbers(id):
        if state or limit:
            raise click.UsageError("--state and --limit choose among an experiment's trials")
        return _curve(id, as_json, as_csv, past)
    found = open_ledger().experiment(id).trials(selection.parts_of(state), **past)
    if experiment_view.print_trials(found[-limit:] if limit else found, as_json, as_csv):
        return
    if not found:
        return terminal.warn("No trials match." if state else f"There {_were(past)} no trials.")
    experiment_view.trials_table(_newest(found, limit))
    _say_if_more(found, limit)


@experiment.command()
@click.argument("id")
@click.option("--top", type=click.IntRange(1, CHUNK), metavar="N", help="List the best N.")
@selection.past_options
@data.csv_option
def best(id: str, top: int | None, as_json: bool, as_csv: bool, **past: Any) -> None:
    """Show the best trial. The exit status is 1 if none has succeeded."""
    found = open_ledger().experiment(id).best(top or 1, **past)
    if not found:
        raise Refused(f"there {_were(past)} no trials of experiment {id} with a result")
    if experiment_view.print_trials(found, as_json, as_csv):
        return
    if top:
        return experiment_view.trials_table(found)
    experiment_view.show_trial(found[0])


def _curve(id: str, as_json: bool, as_csv: bool, past: dict[str, Any]) -> None:
    number, trial = trial_numbers(id) or (0, 0)
    curve = open_ledger().experiment(number).curve(trial, **past)
    experiment_view.print_curve(curve, as_json, as_csv)


def _were(past: dict[str, Any]) -> str:
    return "are" if all(value is None for value in past.values()) else "were then"


def _newest(found: list[Any], limit: int | None) -> list[Any]:
    return found[-(limit or _PAGE) :]


def _say_if_more(found: list[Any], limit: int | None) -> None:
    if len(found) > (limit := limit or _PAGE):
        sys.stdout.flush()
        terminal.warn(
            f"These are the newest {limit} of {len(found):,}. For more: --limit N, or --json or "
            "--csv for all."
        )
