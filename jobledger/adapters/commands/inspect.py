"""`inspect` and `schema`: job files, with no ledger."""

import click
from msgspec import json

from jobledger.adapters.client import views
from jobledger.adapters.commands import data, site_wording, terminal, wording
from jobledger.adapters.commands.command import command
from jobledger.adapters.formats.reading import read_file


@command()
@click.argument("file", type=click.Path(readable=False))
def inspect(file: str, as_json: bool) -> None:
    """Show what a job file or site catalog means. It needs no database, and no input files."""
    reading = read_file(file)
    warnings = [*reading.warnings, *reading.credentials]
    if as_json:
        return data.print_json(
            {
                "format": reading.format,
                "warnings": warnings,
                "jobs": [views.spec_summary(spec) for spec in reading.specs],
                "sites": [{"name": name} | views.plain(it) for name, it in reading.sites.items()],
            }
        )
    sites = [{"name": name} | site_wording.lines(it) for name, it in reading.sites.items()]
    for number, lines in enumerate([*map(wording.spec_lines, reading.specs), *sites]):
        if number:
            print()
        terminal.pairs(lines)
    for warning in warnings:
        terminal.warn(f"warning: {warning}")


@command()
def schema(as_json: bool) -> None:
    """Print the JSON Schema of native job files, for editors and validators."""
    from jobledger.adapters.formats import native

    text = json.encode(native.schema())
    print((text if as_json else json.format(text)).decode())
