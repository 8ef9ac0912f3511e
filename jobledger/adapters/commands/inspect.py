"""`inspect` and `schema`: job files, with no ledger."""

import click
from msgspec import json

from jobledger.adapters.client import views
from jobledger.adapters.commands import data, plan_wording, site_wording, terminal, wording
from jobledger.adapters.commands.command import command
from jobledger.adapters.formats.reading import read_file
from jobledger.adapters.formats.source import Reading, load
from jobledger.domain.pipeline.definition import Definition


@command()
@click.argument("file", type=click.Path(readable=False))
def inspect(file: str, as_json: bool) -> None:
    """Show what a job, experiment, pipeline or site file means. It needs no database."""
    reading = read_file(file)
    if reading.pipeline:
        return _pipeline(file, reading, reading.pipeline, as_json)
    warnings = [*reading.warnings, *reading.credentials]
    plan, space = reading.experiment, reading.search_space
    if as_json:
        return data.print_json(
            {
                "format": reading.format,
                "warnings": warnings,
                "jobs": [views.spec_summary(spec) for spec in reading.specs],
                "sites": [{"name": name} | views.plain(it) for name, it in reading.sites.items()],
            }
            | ({"experiment": plan_wording.summary(plan)} if plan else {})
            | ({"search_space": json.decode(space)} if space else {})
        )
    sites = [{"name": name} | site_wording.lines(it) for name, it in reading.sites.items()]
    blocks = [*map(wording.spec_lines, reading.specs), *sites]
    if plan:
        blocks += [plan_wording.lines(plan), plan_wording.space_lines(plan.search_space)]
        blocks += [wording.spec_lines(plan.trial)] if plan.trial else []
    elif space:
        blocks.append(plan_wording.space_lines(space))
    for number, lines in enumerate(blocks):
        if number:
            print()
        terminal.pairs(lines)
    for warning in warnings:
        terminal.warn(f"warning: {warning}")


def _pipeline(file: str, reading: Reading, definition: Definition, as_json: bool) -> None:
    """It is shown even if it is unsound, and the command then fails."""
    from jobledger.adapters.commands import definition_wording
    from jobledger.adapters.formats.pipelines.reader import located
    from jobledger.domain.pipeline.graph import Graph, refuse

    graph = Graph(definition)
    warnings = [*reading.warnings, *(f"{file}: it cannot start: {it}" for it in graph.obstacles)]
    if as_json:
        meaning = {"format": reading.format, "warnings": warnings, "jobs": [], "sites": []}
        data.print_json(meaning | {"pipeline": definition_wording.summary(definition, graph)})
    else:
        definition_wording.show(definition, graph)
        for warning in warnings:
            terminal.warn(f"warning: {warning}")
    refuse([located(load(file), first) for first in graph.problems[:1]] + graph.problems[1:])


@command()
def schema(as_json: bool) -> None:
    """Print the JSON Schema of native job files, for editors and validators."""
    from jobledger.adapters.formats import native

    text = json.encode(native.schema())
    print((text if as_json else json.format(text)).decode())
