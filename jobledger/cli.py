"""The `jobledger` command. Each subcommand's module loads only when it is called."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

#: By section: each command's module in `adapters.commands`, and its line in `--help`.
COMMANDS = {
    "Run": {
        "demo": ("demo", "Take a short tour on real jobs, in a ledger of its own."),
        "submit": ("submit", "Submit job files, or a command after --."),
        "run": ("run", "Submit jobs, run them here, and show their output."),
        "worker": ("worker", "Run jobs, and keep the ledger moving."),
        "cancel": ("control", "Cancel jobs, and stop those that run."),
        "hold": ("control", "Keep waiting jobs from starting."),
        "release": ("control", "Let held jobs start."),
        "rerun": ("control", "Put failed or cancelled jobs back in the queue."),
        "wait": ("results", "Wait until jobs have ended."),
        "logs": ("results", "Show what a job printed."),
        "outputs": ("results", "List or fetch a job's output files."),
        "inspect": ("inspect", "Show what a job, site or experiment file means."),
    },
    "Ask": {
        "list": ("listing", "List jobs."),
        "show": ("story", "Show a job, its spec and its attempts."),
        "history": ("story", "Show every event of a job."),
        "why": ("story", "Say why a job waits, or why it failed."),
        "audit": ("audit", "Show events across all jobs, sites and workers."),
        "usage": ("usage", "Sum up hours, waits and failures by owner, month and more."),
    },
    "Replay": {
        "replay": ("replay", "Fold the log again, or rebuild the tables from it."),
        "import": ("importing", "Import the history of a PBS or Slurm cluster."),
        "watch": ("watch", "Record every job of a Slurm or PBS cluster as it runs."),
        "checkpoint": ("proof", "Print a signed hash of the log, to keep elsewhere."),
        "verify": ("proof", "Check that the log is whole and has not been changed."),
        "export": ("transfer", "Write the whole ledger to a file."),
        "restore": ("transfer", "Fill an empty database from an export."),
    },
    "Manage": {
        "experiment": ("experiment", "Start, follow and steer searches for the best parameters."),
        "pipeline": ("pipeline", "Run steps that depend on each other, here or on SageMaker."),
        "model": ("model", "See and approve the models that pipelines have registered."),
        "site": ("site", "Add, see, drain and export the sites where jobs run."),
        "limit": ("limit", "Limit what users, groups and projects may run or queue."),
        "policy": ("policy", "See or change the settings for sanity, retries and shares."),
        "sandbox": ("sandbox", "Store input files for jobs to share."),
        "clean": ("clean", "Remove old output and sandboxes, as the policy says."),
        "serve": ("serve", "Serve the HTTP API."),
        "token": ("token", "Grant and revoke access over HTTP."),
        "webhook": ("webhook", "Send events to other services."),
        "db": ("db", "See, stop or connect to the database."),
        "schema": ("inspect", "Print the JSON Schema of native job files."),
        "completion": ("completion", "Print a script for shell completion."),
    },
}
_ALL = {name: entry for section in COMMANDS.values() for name, entry in section.items()}


@contextmanager
def _importing() -> Iterator[None]:
    """Modules live until exit, and looking through them for garbage costs a sixth of `list`."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_ALL)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ALL:
            return None
        with _importing():
            module = import_module(f"jobledger.adapters.commands.{_ALL[cmd_name][0]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _ALL and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for near in get_close_matches(args[0], _ALL, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:10}", line) for name, (_, line) in section.items()])


def _installation(db: str | None) -> Any:
    with _importing():
        from jobledger.bootstrap import Installation

        if db or not os.environ.get("JOBLEDGER_URL"):
            import_module("jobledger.engine.engine")
    return Installation(db)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--db", metavar="URL", help="A PostgreSQL server to use. Default: $JOBLEDGER_DB.")
@click.version_option(package_name="jobledger")
@click.pass_context
def main(ctx: click.Context, db: str | None) -> None:
    """Jobledger runs batch jobs, and keeps the whole story of each."""
    ctx.obj = lambda own_db: _installation(own_db or db)
