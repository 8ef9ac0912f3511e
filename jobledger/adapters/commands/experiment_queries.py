"""`experiment list`, `show`, `trials` and `best`, which only read."""

import sys
from typing import Any

import click

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.connection import experiment_number, trial_numbers
from jobledger.adapters.client.experiment_views import STATES, ExperimentInfo
from jobledger.adapters.commands import (
    data,
    experiment_view,
    selection,
    terminal,
)
from jobledger.adapters.commands.command import (
    command,
    open_ledger,
)
from jobledger.domain.errors import Refused
from jobledger.domain.event import Cut
from jobledger.engine.messages import CHUNK

_PAGE = 25
_page_option = click.option("--limit", "-n", type=click.IntRange(1), help="Only the newest N.")


@command("list")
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


@command()
@click.argument("id")
@selection.past_options
def show(id: str, as_json: bool, **past: Any) -> None:
    """Show how an experiment stands, and what blocks it. With an id like 3.17, one trial."""
    if trial_numbers(id):
        return _curve(id, as_json, False, past)
    ledger = open_ledger()
    show_overview(ledger, id, ledger.cut(**past), as_json)


def show_overview(ledger: Client, id: str, cut: Cut, as_json: bool) -> None:
    overview = ledger.port.experiments.overview(experiment_number(id), cut)
    if as_json:
        return data.print_json(ExperimentInfo.of(overview))
    experiment_view.show(overview)


@command()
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


@command()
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
