"""Run the benchmarks on a scratch server, and print a Markdown table for each part."""

import os
from contextlib import nullcontext
from importlib import import_module

import click

from benchmarks.server import scratch_server

#: Each is a module here with `rows(server)`.
_PARTS = (
    *("peers", "commands", "fairness", "control", "scale", "matching", "whatif", "imports"),
    *("past", "proof", "experiments", "http", "clusters", "pipelines", "pilots", "console"),
    "features",
)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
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
            for row in import_module(f"benchmarks.{name}").rows(url):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print("|", " | ".join([*row[:-1], met]), "|", flush=True)


main()
