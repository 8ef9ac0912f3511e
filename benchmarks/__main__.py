"""Run the benchmarks on a scratch server, and print a Markdown table for each part."""

import os
from contextlib import nullcontext

import click

from benchmarks import (
    commands,
    control,
    experiments,
    fairness,
    imports,
    matching,
    past,
    peers,
    proof,
    scale,
    whatif,
)
from benchmarks.server import scratch_server

_PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (peers, commands, fairness, control, scale, matching, imports, past, proof, whatif, experiments)
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option(
    "--server", metavar="URL", help="A PostgreSQL that nothing else uses. Default: a new one."
)
def main(parts: tuple[str, ...], server: str | None) -> None:
    """Run PARTS, or all of them. The machine should be otherwise idle."""
    for name in [name for name in os.environ if name.startswith("JOBLEDGER_")]:
        del os.environ[name]
    with nullcontext(server) if server else scratch_server() as url:
        for name in parts or _PARTS:
            print(f"\n### {name}\n\n| Work | Jobledger | Against | Ratio | Target | Met |")
            print("|---|---|---|---|---|---|", flush=True)
            for row in _PARTS[name].rows(url):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print("|", " | ".join([*row[:-1], met]), "|", flush=True)


main()
