"""`python -m chaos`: run a campaign, and judge it."""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import psycopg

from chaos import figures
from chaos.campaign import Campaign
from chaos.checker import evidence, verdict
from chaos.faults import KINDS
from chaos.planted.bugs import BUGS
from chaos.rig import isolation, postgres
from chaos.settings import Settings

_SOME = click.IntRange(1)
_FAMILIES = dict.fromkeys([*(kind.partition("-")[0] for kind in KINDS), *KINDS])


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the work, and the order of the faults.")
@click.option("--jobs", default=100_000, type=_SOME, help="At least this many are run.")
@click.option("--faults", default=1000, type=click.IntRange(0))
@click.option("--workers", default=4, type=_SOME, help="Every second one uses the server.")
@click.option("--clients", default=3, type=click.IntRange(2), help="So does every second one.")
@click.option("--rate", default=200, type=_SOME, help="Jobs a second, if the ledger keeps up.")
@click.option("--only", multiple=True, type=click.Choice(list(_FAMILIES)), help="Only such faults.")
@click.option("--plant", "bugs", multiple=True, type=click.Choice(list(BUGS)), help="Add a bug.")
@click.option("--patience", default=120, type=_SOME, help="At the end, seconds to wait for a job.")
@click.option(
    "--keep", type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="A new directory for the evidence. Otherwise it is kept only after a violation.",
)  # fmt: skip
def main(keep: Path | None, **given: Any) -> None:
    """Run mixed work under faults, then check what clients were told, what jobs did, and the log.

    It exits with 1 after any violation.
    """
    if keep and keep.exists() and any(keep.iterdir()):
        raise click.BadParameter(f"{keep} is not empty", param_hint="--keep")
    isolation.enter()
    directory = keep or Path(tempfile.mkdtemp(prefix="jobledger-chaos-"))
    directory.mkdir(parents=True, exist_ok=True)
    print(f"The evidence goes to {directory}.", file=sys.stderr)
    is_sound = asyncio.run(_judge(Settings(directory=directory, **given)))
    if is_sound and not keep:
        shutil.rmtree(directory)
    sys.exit(not is_sound)


async def _judge(settings: Settings) -> bool:
    campaign, began = Campaign(settings), time.monotonic()
    await campaign.run()
    with psycopg.connect(postgres.url()) as connection:
        evidence.load(connection, settings.directory)
        print(*figures.lines(connection), sep="\n")
        found = verdict.violations(connection)
    await campaign.close()
    print(f"\nSeed {settings.seed}, {time.monotonic() - began:.0f} s.")
    print(*verdict.lines(found), sep="\n")
    return not found


main()
