"""`replay`."""

from typing import Any

import click
from msgspec import structs

from jobledger.adapters.client import views
from jobledger.adapters.client.asking import PROJECTIONS
from jobledger.adapters.client.client import Client
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.commands import catching_up, data, selection, terminal, wording
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.domain.event import PRESENT, Cut

_SHOWN = ("attempt", "site", "cause", "exit_code")


@command()
@click.argument("projection", required=False, type=click.Choice(PROJECTIONS))
@click.option("--job", metavar="ID", help="Show what each event changed in this job.")
@click.option("--rebuild", is_flag=True, help="Mend the tables from the log, while work goes on.")
@click.option(
    "--what-if",
    metavar="POLICY.yaml",
    help="Simulate the recorded jobs under these other sites, limits or shares.",
)
@click.option("--per-job", is_flag=True, help="With --what-if, list each attempt's waits.")
@data.csv_option
@selection.filter_options
@selection.past_options
def replay(
    projection: str | None,
    job: str | None,
    rebuild: bool,
    what_if: str | None,
    per_job: bool,
    as_csv: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Fold the log again from its first event, and count the jobs by state.

    With --what-if, play the recorded arrivals and run times through the matcher instead. The
    filters choose the jobs, and nothing is written to the log.
    """
    past = {name: given.pop(name) for name in ("as_of", "known_at", "position")}
    filters = selection.filters(given)
    if what_if is not None:
        if projection or job or rebuild or any(value is not None for value in past.values()):
            raise click.UsageError("--what-if takes job filters, such as --until, and no more")
        return _suppose(what_if, filters, per_job or as_csv, as_json, as_csv)
    if filters or per_job or as_csv:
        raise click.UsageError("job filters, --per-job and --csv go with --what-if")
    ledger = open_ledger()
    cut = ledger.cut(**past)
    if (rebuild and (job or cut != PRESENT)) or (projection and not rebuild):
        raise click.UsageError("--rebuild takes a projection, and no job or time")
    if job is not None:
        return _step_through(ledger, ledger.resolve(job), cut, as_json)
    if rebuild and projection != "jobs":
        catching_up.catch_up(ledger)
    result = ledger.rebuild(projection) if rebuild else ledger.port.replay(cut)
    if as_json:
        return data.print_json(result)
    print(f"Folded {terminal.plural(result.events, 'event')}, up to position {result.position:,}.")
    print(f"Jobs: {terminal.counted(result.jobs) or 'none'}.")
    if result.differences:
        more = ", …" if result.differences > len(result.differing) else ""
        jobs = terminal.plural(result.differences, "job")
        print(f"Mended the rows of {jobs}: {', '.join(result.differing)}{more}")
    elif rebuild:
        print("The tables agreed with the log.")


def _suppose(path: str, filters: Filters, per_job: bool, as_json: bool, as_csv: bool) -> None:
    from jobledger.adapters.commands import what_if

    ledger = open_ledger()
    catching_up.catch_up(ledger)
    found = ledger.what_if(path, runs=per_job, **filters)
    if per_job:
        return what_if.list_runs(found, as_json, as_csv)
    what_if.show(found, as_json)


def _step_through(ledger: Client, id: str, cut: Cut, as_json: bool) -> None:
    before: dict[str, Any] = {}
    rows = []
    for step in ledger.port.steps(id, cut):
        event, job = views.EventInfo.of(step.event), structs.asdict(views.JobInfo.of(step.job))
        changes = {name: value for name, value in job.items() if value != before.get(name)}
        if as_json:
            data.print_json(structs.asdict(event) | {"state": job["state"], "changes": changes})
        shown = [
            f"{name} {terminal.cell(before[name])} → {terminal.cell(changes[name])}"
            for name in _SHOWN
            if before and name in changes
        ]
        rows.append(
            (
                event.position,
                event.type,
                job["state"],
                "; ".join(shown) or wording.event_detail(event),
            )
        )
        before = job
    if not as_json:
        terminal.table(("position", "event", "state after", "change"), rows)
