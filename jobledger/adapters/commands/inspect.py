"""`inspect` and `schema`: job files, with no ledger."""

import click
from msgspec import json

from jobledger.adapters.client import views
from jobledger.adapters.commands import data, terminal, wording
from jobledger.adapters.commands.command import command
from jobledger.adapters.formats.reading import read_file


@command()
@click.argument("file", type=click.Path(readable=False))
def inspect(file: str, as_json: bool) -> None:
    """Show what a job file means. It needs no database, and looks for no input files."""
    reading = read_file(file)
    if as_json:
        jobs = [views.spec_summary(spec) for spec in reading.specs]
        return data.print_json(
            {"format": reading.format, "warnings": reading.warnings, "jobs": jobs}
        )
    for number, spec in enumerate(reading.specs):
        if number:
            print()
        terminal.pairs(wording.spec_lines(spec))
    for warning in reading.warnings:
        terminal.warn(f"warning: {warning}")


@command()
def schema(as_json: bool) -> None:
    """Print the JSON Schema of native job files, for editors and validators."""
    from jobledger.adapters.formats import native

    text = json.encode(native.schema())
    print((text if as_json else json.format(text)).decode())
