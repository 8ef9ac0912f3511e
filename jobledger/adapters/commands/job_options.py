"""What `submit` and `run` take: job files or a command, and options that override them."""

import re
import shlex
import shutil
from typing import Any

import click
from msgspec.structs import replace

from jobledger.adapters.commands import terminal
from jobledger.adapters.commands.command import Command, open_ledger, options
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec

#: A site and its scheduler's id, as in `afterok:hpc:4711`.
_NATIVE_ID = re.compile(r"(?<![^\s,:])(?!after(?:ok|notok|any)?:)([A-Za-z][^,:]*):[^,:]+")
#: Given on the command line, these add to a file's. Any other replaces the file's.
_ADDED = ("input_sandbox", "input_data", "outputs", "inherit_env", "secrets", "tags")
_MERGED = {"env", "labels", "resources"}
#: The options that are not named as their fields are.
_OPTIONS = {
    "inputs": "input",
    "outputs": "output",
    "labels": "label",
    "secrets": "secret",
    "inherit_env": "env",
    "tags": "tag",
    "resources": "resource",
}


class JobsCommand(Command):
    """Tells a command, which follows `--`, from file names."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta["command"] = args[:split], args[split + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS] FILE... | [OPTIONS] -- COMMAND..."]


job_options = options(
    click.argument("files", nargs=-1, type=click.Path(readable=False)),
    click.option("--name", help="A name, which need not be unique."),
    click.option("--site", multiple=True, help="Where it may run."),
    click.option("--cpus", type=int, help="CPUs to set aside."),
    click.option("--memory", metavar="SIZE", help="Memory to set aside and enforce, such as 4gb."),
    click.option("--gpus", type=int, help="GPUs to set aside."),
    click.option("--walltime", metavar="DURATION", help="The longest it may run, such as 90m."),
    click.option("--arch", help="The site's architecture, such as x86_64."),
    click.option("--os", help="The site's system or its release, such as linux or rhel."),
    click.option("--tag", "tags", multiple=True, help="A tag that the site must have."),
    click.option(
        "--resource",
        "resources",
        multiple=True,
        metavar="NAME=N",
        help="An amount of a site's own resource, such as a licence.",
    ),
    click.option(
        "--array", metavar="RANGES", help="1-100, 0-20:2,50, or 1-100%4 for four at once."
    ),
    click.option(
        "--after", multiple=True, metavar="[KIND:]ID", help="A dependency; afterok by default."
    ),
    click.option(
        "--singleton", is_flag=True, default=None, help="Wait for your earlier jobs of this name."
    ),
    click.option("--start-after", metavar="TIME", help="Do not start before then."),
    click.option("--priority", type=int, help="Higher goes first."),
    click.option("--retries", type=int, help="Retries after its own failures."),
    click.option(
        "--never-twice", is_flag=True, default=None, help="Never retry once it may have run."
    ),
    click.option(
        "--input",
        "inputs",
        multiple=True,
        type=click.Path(readable=False),
        help="A file, directory, SB: or LFN: for its sandbox.",
    ),
    click.option(
        "--input-data", multiple=True, metavar="LFN", help="A logical file that it reads."
    ),
    click.option("--output", "outputs", multiple=True, metavar="GLOB", help="A file to keep."),
    click.option("--chdir", type=click.Path(readable=False), help="The directory to start in."),
    click.option(
        "--env",
        multiple=True,
        metavar="NAME[=VALUE]",
        help="Set a variable. With no value, yours is passed, and stays out of the log.",
    ),
    click.option(
        "--secret",
        "secrets",
        multiple=True,
        metavar="NAME",
        help="A variable that the worker supplies.",
    ),
    click.option(
        "--label", "labels", multiple=True, metavar="KEY=VALUE", help="A label to find it by."
    ),
    click.option("--owner", help="Submit for this owner."),
    click.option("--account", help="The account to charge."),
    click.option("--project", help="The project that it belongs to."),
    click.option("--queue", help="A scheduler's queue or partition."),
    click.option("--vo", help="The virtual organisation of its logical file names."),
    click.option("--hold", is_flag=True, default=None, help="Submit it held."),
    click.option("--key", help="Makes a repeat harmless: the same key gives the same jobs."),
    click.option("--dry-run", is_flag=True, help="Run the sanity checks, and store no job."),
)


def specs_from(files: tuple[str, ...], **given: Any) -> list[Spec]:
    """Every file is read before anything is stored."""
    command = click.get_current_context().meta.get("command")
    if bool(files) == (command is not None):
        raise click.UsageError("name job files, or give a command after --, but not both")
    if command == []:
        raise click.UsageError("give a command after --")
    overrides = _overrides(given | {"after": tuple(map(_with_own_ids, given["after"]))})
    specs = [Spec(command=tuple(command))] if command else []
    if files:
        from jobledger.adapters.formats.reading import read_file

        for file in files:
            reading = read_file(file)
            if reading.sites:
                raise BadInput(
                    f"{file} describes sites, and has no job to run. To record them: "
                    f"jobledger site add {shlex.quote(file)}"
                )
            if reading.experiment:
                raise BadInput(
                    f"{file} describes an experiment. To start it: "
                    f"jobledger experiment start {shlex.quote(file)}"
                )
            if reading.pipeline:
                raise BadInput(
                    f"{file} describes a pipeline. To start it: "
                    f"jobledger pipeline start {shlex.quote(file)}"
                )
            if reading.search_space:
                raise BadInput(
                    f"{file} is a search space, and has no job to run. Name it in an experiment "
                    "file, and give that to `jobledger experiment start`"
                )
            specs += reading.specs
            for warning in reading.warnings:
                terminal.warn(f"warning: {warning}")
    return [_overridden(spec, overrides) for spec in specs] if overrides else specs


def _with_own_ids(dependencies: str) -> str:
    def own(found: re.Match[str]) -> str:
        ledger = open_ledger()
        is_site = any(site.name == found[1] for site in ledger.sites())
        return ledger.resolve(found[0]) if is_site else found[0]

    return _NATIVE_ID.sub(own, dependencies)


def keep_off_login_node(specs: list[Spec], default_site: str | None) -> None:
    script = next((spec for spec in specs if spec.script and not spec.sites), None)
    if (
        script
        and not default_site
        and (scheduler := shutil.which("sbatch") or shutil.which("qsub"))
    ):
        raise BadInput(
            f"{script.origin.file if script.origin else script.name} is a scheduler's script, and "
            f"this machine has {scheduler}, so it may be a login node. To run the script right "
            "here, add --site local, or `jobledger policy set default_site=local`"
        )


def _overrides(given: dict[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in given.items() if value not in (None, ())}
    if not values:
        return {}
    from pydantic import ValidationError

    from jobledger.adapters.client.jobspec import JobSpec, describe

    if names := [entry for entry in values.get("env", ()) if "=" not in entry]:
        values["inherit_env"] = names
        values["env"] = [entry for entry in values["env"] if "=" in entry]
    for entry in (entry for entry in values.get("resources", ()) if "=" not in entry):
        raise BadInput(f"--resource: give an amount, as in {entry}=1")
    for name in values.keys() & _MERGED:
        values[name] = dict(entry.partition("=")[::2] for entry in values[name])
    try:
        return JobSpec(**values).stored_fields()
    except ValidationError as invalid:
        field, colon, problem = describe(invalid.errors()[0]).partition(":")
        option = _OPTIONS.get(field, field.replace("_", "-"))
        raise BadInput(f"--{option}{colon}{problem}") from None


def _overridden(spec: Spec, overrides: dict[str, Any]) -> Spec:
    changes = dict(overrides)
    for name in changes.keys() & _ADDED:
        changes[name] = getattr(spec, name) + changes[name]
    for name in changes.keys() & _MERGED:
        changes[name] = ((getattr(spec, name) or {}) | changes[name]) or None
    return replace(spec, **changes)
