"""`import`."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.catching_up import alongside, catch_up
from jobledger.adapters.commands.command import command, installation, open_ledger
from jobledger.adapters.commands.terminal import plural
from jobledger.adapters.importer import files

if TYPE_CHECKING:
    from jobledger.engine.imports.port import Import

_MOST_PROBLEMS = 100


class _ImportInfo(Struct):
    id: str
    site: str
    state: str
    format: str
    records: int | None
    actor: str
    started_at: datetime
    file: str


@command("import")
@click.argument(
    "paths", nargs=-1, type=click.Path(readable=False, allow_dash=True), metavar="FILE..."
)
@click.option("--site", help="The cluster's name. A new name makes a site that runs nothing.")
@click.option("--timezone", metavar="ZONE", help="For times with no zone, such as Europe/Paris.")
@click.option("--columns", metavar="A,B,...", help="The fields of sacct output with no header.")
@click.option(
    "--dialect", type=click.Choice(["torque", "pbspro"]), help="If the records do not show it."
)
@click.option("--retract", is_flag=True, help="Void these imports, named by id, file or folder.")
@click.option("--reason", help="With --retract: why, for the record.")
@click.option("--list", "lists", is_flag=True, help="List the imports so far.")
@data.csv_option
def import_history(
    paths: tuple[str, ...],
    site: str | None,
    columns: str | None,
    retract: bool,
    reason: str | None,
    lists: bool,
    as_json: bool,
    as_csv: bool,
    **options: Any,
) -> None:
    """Import PBS accounting logs, qstat -f, pbsnodes, sacct or SWF.

    Name files or folders, plain or gzipped, or - for standard input. They may overlap, come in
    any order, and be imported again. An unreadable record is reported and the rest go on; the
    exit status is then 1.
    """
    if lists:
        return _list(open_ledger(), site, as_json, as_csv)
    if not paths or not (site or retract):
        raise click.UsageError("name the files, and their cluster with --site")
    if retract:
        return _retract(open_ledger(), paths, site, reason, as_json)
    size, problems = files.total_size(files.expand(paths)), 0

    def on_problem(problem: str) -> None:
        nonlocal problems
        if (problems := problems + 1) <= _MOST_PROBLEMS:
            terminal.warn(problem)

    ledger = open_ledger()
    bar: Any = click.progressbar(
        iter(int, 1) if size is None else None, size, "Importing", file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    )  # fmt: skip
    # A server follows its log itself.
    follower: AbstractContextManager[Callable[[], None]] = (
        nullcontext(lambda: None) if ledger.port.is_remote else alongside(installation().url())
    )
    with bar, follower as keep_up:

        def on_progress(size: int) -> None:
            bar.update(size)
            keep_up()

        result = ledger.import_history(
            *paths, site=str(site), columns=columns.split(",") if columns else None,
            on_problem=on_problem, on_progress=on_progress, **options,
        )  # fmt: skip
    catch_up(ledger)
    if problems > _MOST_PROBLEMS:
        terminal.warn(f"… and {problems - _MOST_PROBLEMS:,} more.")
    if as_json:
        data.print_json(result)
    else:
        print(
            f"Read {plural(result.records, 'record')}: {plural(result.events, 'new event')}, "
            f"{plural(result.duplicates, 'record')} known already, {result.rejected:,} rejected."
        )
    sys.exit(int(result.rejected > 0))


def _list(ledger: Client, site: str | None, as_json: bool, as_csv: bool) -> None:
    rows = [
        _ImportInfo(
            i.id, i.site, i.state, i.format, i.records, i.actor, to_datetime(i.started_at), i.file
        )
        for i in ledger.imports()
        if site in (None, i.site)
    ]
    columns = _ImportInfo.__struct_fields__
    if not data.print_rows(rows, columns, as_json, as_csv):
        header = [name.removesuffix("_at") for name in columns]
        terminal.table(header, [[getattr(row, name) for name in columns] for row in rows])


def _retract(
    ledger: Client, names: tuple[str, ...], site: str | None, reason: str | None, as_json: bool
) -> None:
    changed = {
        id: count
        for name in names
        for id, count in ledger.retract(name, site=site, reason=reason).items()
    }
    catch_up(ledger)
    if as_json:
        data.print_json({"imports": list(changed), "jobs": sum(changed.values())})
    else:
        for id, count in changed.items():
            print(
                f"Retracted {id}, which was the only source of records of {plural(count, 'job')}."
            )
    for each in _unsure(ledger.imports(), changed):
        remedy = "if it still runs, restart it" if each.file == "watch" else "import it again"
        terminal.warn(
            f"Of {each.id} ({each.file}) the ledger knows only what it added, so any record that "
            f"it shared with a retracted import is gone: {remedy}."
        )


def _unsure(imports: list["Import"], retracted: Collection[str]) -> Iterator["Import"]:
    """Those that may have repeated a retracted import, and have no record of what they repeated."""
    known = {(i.site, i.file) for i in imports if i.sha256 and i.state == "finished"}
    sites = set()
    for each in imports:
        if each.id in retracted:
            sites.add(each.site)
        elif (
            each.site in sites and each.state != "retracted" and (each.site, each.file) not in known
        ):
            yield each
