"""`db`."""

import os
import sys

import click

from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import Group, installation, open_ledger
from jobledger.domain.errors import Refused


@click.group(cls=Group)
def db() -> None:
    """See, stop or connect to the database."""


@db.command()
def status(as_json: bool) -> None:
    """Say whether the server runs, without starting it. The exit status is 3 if it does not."""
    place = installation()
    place.url()  # This refuses another host's server.
    found: dict[str, object] = {"private": place.server is not None, "running": True}
    if server := place.server:
        pid = server.pid()
        found |= {"running": pid is not None, "pid": pid, "data": server.data, "log": server.log}
    if found["running"]:
        found["events"] = open_ledger().port.head()
    if as_json:
        data.print_json(found)
    else:
        terminal.pairs(
            {k: ("no", "yes")[v] if isinstance(v, bool) else v for k, v in found.items()}
        )
    sys.exit(0 if found["running"] else 3)


@db.command()
def stop(as_json: bool) -> None:
    """Stop the private server. The next command, or a worker that still runs, starts it again."""
    server = installation().server
    if server is None:
        raise Refused("JOBLEDGER_DB or --db names this server, so it is not Jobledger's to stop")
    was_running = server.stop()
    if as_json:
        data.print_json({"stopped": was_running})
    else:
        print("Stopped." if was_running else "It was not running.")


@db.command()
def url(as_json: bool) -> None:
    """Print the connection string, starting the private server if need be."""
    open_ledger()
    if as_json:
        data.print_json({"url": installation().url()})
    else:
        print(installation().url())


@db.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def psql(arguments: tuple[str, ...], as_json: bool) -> None:
    """Open psql on the ledger. Any arguments go to psql."""
    place = installation()
    place.open().close()
    program = f"{place.server.programs()}/psql" if place.server else "psql"
    options = f"{os.environ.get('PGOPTIONS', '')} -c search_path=jobledger,public"
    # Other users can read a process's arguments, so a password goes in the environment.
    target, password = place.url_and_password()
    env = os.environ | {"PGOPTIONS": options} | ({"PGPASSWORD": password} if password else {})
    try:
        os.execvpe(program, [program, "-d", target, *arguments], env)
    except FileNotFoundError:
        raise Refused("psql is not installed: `sudo apt-get install postgresql-client`") from None
