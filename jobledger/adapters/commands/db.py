"""`db`."""

import os
import sys

import click

from jobledger.adapters.commands import catching_up, data, terminal
from jobledger.adapters.commands.command import Group, installation, open_ledger
from jobledger.domain.errors import Refused


@click.group(cls=Group)
def db() -> None:
    """See, stop or connect to the database, or let a role read its views."""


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


@db.command()
@click.argument("role", default="jobledger_reader")
def reader(role: str, as_json: bool) -> None:
    """Let a database role read the SQL views and nothing else, for psql or Grafana.

    A role that does not exist is made, with no password.
    """
    is_new = open_ledger().port.past.grant_views(role)
    if as_json:
        return data.print_json({"role": role, "created": is_new, "schema": "jobledger_views"})
    terminal.say(f"The role {role} may read the views in the schema jobledger_views.")
    if is_new and installation().server is None:
        terminal.warn(f"It has no password yet: in `jobledger db psql`, type \\password {role}")


@db.command("catch-up")
def catch_up(as_json: bool) -> None:
    """Bring the attempts and usage views up to the end of the log."""
    position = catching_up.catch_up(open_ledger())
    if as_json:
        data.print_json({"position": position})
    else:
        print(f"The views are current to position {position:,}.")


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
