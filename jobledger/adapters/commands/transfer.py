"""`export` and `restore`."""

import click
from msgspec.structs import asdict

from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import command, installation, open_ledger
from jobledger.adapters.commands.terminal import plural
from jobledger.engine.proof.messages import End


@command()
@click.argument("file")
@click.option("--anonymise", is_flag=True, help="Make a new ledger with no names, text or files.")
@click.option(
    "--environments", is_flag=True, help="Include submitters' variables, which may be secrets."
)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def export(file: str, as_json: bool, **choices: bool) -> None:
    """Write the log, sandboxes, scripts and output to FILE, while work goes on."""
    if file == "-":
        raise click.UsageError("an export is written to a file, so that it is whole or not there")
    _report("Exported", open_ledger().export(file, **choices), as_json)


@command()
@click.argument("file")
def restore(file: str, as_json: bool) -> None:
    """Make a ledger from FILE, in an empty database or a new JOBLEDGER_HOME."""
    with installation().open(set_up=False) as ledger:
        _report("Restored", ledger.restore(file), as_json)


def _report(done: str, end: End, as_json: bool) -> None:
    if count := end.environments_left_out:
        terminal.warn(
            f"warning: the private variables of {plural(count, 'unfinished job')} are not in the "
            "export, and a restored job runs without them. `export --environments` includes them"
        )
    if as_json:
        return data.print_json(asdict(end))
    print(f"{done} {plural(end.events, 'event')} and {plural(end.files, 'file')}.")
    terminal.pairs({"ledger": end.ledger, "root": end.root})
