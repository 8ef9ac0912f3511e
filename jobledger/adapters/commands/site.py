"""`site`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.siting import Added
from jobledger.adapters.commands import data, selection, site_view, site_wording, terminal
from jobledger.adapters.commands.command import Group, assignments, open_ledger, options
from jobledger.domain.errors import NotFound
from jobledger.domain.quantities import parse_duration
from jobledger.domain.site.state import Site

if TYPE_CHECKING:
    from jobledger.adapters.checking.finding import Finding

_FILE_ENDINGS = (".yml", ".yaml", ".json", ".xml")

_fields = options(
    click.option("--executor", help="What starts its jobs, such as local or kubernetes."),
    click.option("--cpus", type=int, help="The most CPUs that its jobs may hold at once."),
    click.option("--memory", metavar="SIZE", help="The same for memory, such as 256gb."),
    click.option("--gpus", type=int, help="The same for GPUs."),
    click.option("--walltime", metavar="DURATION", help="The longest that a job may ask for."),
    click.option("--arch", help="Its architecture, such as x86_64."),
    click.option("--os", help="Its system, such as linux."),
    click.option("--os-release", help="The system's release, such as rhel."),
    click.option("--os-version", help="The release's version, such as 9."),
    click.option("--tag", "tags", multiple=True, help="A tag that jobs can ask for."),
    click.option(
        "--resource",
        "resources",
        multiple=True,
        metavar="NAME=N",
        help="Something countable that jobs can ask for, such as a licence.",
    ),
    click.option(
        "--option", "options", multiple=True, metavar="KEY=VALUE", help="An executor's setting."
    ),
    click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for its jobs."),
    click.option("--scratch", type=click.Path(file_okay=False), help="Where its jobs run."),
    click.option("--storage", type=click.Path(file_okay=False), help="Where its LFNs are."),
    click.option(
        "--allow-owner", multiple=True, metavar="NAME", help="Run this owner's jobs; * is all."
    ),
)
_change_of_state = options(
    click.argument("name"), click.option("--reason", help="Why, for the log and for `why`.")
)


@click.group(cls=Group)
def site() -> None:
    """Add, see and change the sites where jobs run."""


@site.command()
@click.argument("what", metavar="FILE | NAME")
@_fields
@click.option("--update", is_flag=True, help="Where a site exists, record the difference.")
def add(what: str, allow_owner: tuple[str, ...], update: bool, as_json: bool, **given: Any) -> None:
    """Add the sites of a file, or one that options describe.

    A file is a Pegasus site catalog (YAML 5 or XML 4) or a native site file, and all of its sites
    are added or none. At first a site runs only your jobs.
    """
    fields = _given(given)
    if "/" in what or what.lower().endswith(_FILE_ENDINGS) or (os.path.isfile(what) and not fields):
        from jobledger.adapters.formats.reading import read_sites

        if fields:
            raise click.UsageError("options describe one site: after adding a file, use `site set`")
        reading = read_sites(what)
        for warning in reading.warnings:
            terminal.warn(f"warning: {warning}")
        ledger = open_ledger()
        added = ledger.add_sites(reading, update=update)
    else:
        ledger = open_ledger()
        added = [ledger.add_site(what, update=update, **fields)]
    sites = [
        ledger.set_site(each.site.name, allow_owners=allow_owner) if allow_owner else each.site
        for each in added
    ]
    infos = site_view.infos(ledger, sites)
    for each, info in zip(added, infos, strict=True):
        _report(each, info, as_json)
    sys.stdout.flush()
    for info in infos:
        site_view.warn_if_not_installed(info)


def _report(added: Added, info: site_view.SiteInfo, as_json: bool) -> None:
    before, after = added.before, added.site.description
    changes = [] if before is None else site_wording.differences(before, after)
    result = "added" if before is None else "updated" if changes else "unchanged"
    if as_json:
        return data.print_json(structs.asdict(info) | {"result": result, "changes": changes})
    executor = f", with executor {site_view.executor(info)}" * (before is None)
    for line in (f"site {info.name}: {result}{executor}", *(f"  {it}" for it in changes)):
        print(terminal.printable(line))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in options.items() if value not in (None, ())}
    for name in fields.keys() & {"resources", "options", "env"}:
        fields[name] = assignments(name.removesuffix("s"), fields[name])
    return fields


@site.command("list")
@data.csv_option
def list_sites(as_json: bool, as_csv: bool) -> None:
    """List the sites."""
    ledger = open_ledger()
    sites = site_view.infos(ledger, ledger.sites())
    if not data.print_rows(sites, site_view.SiteInfo.__struct_fields__, as_json, as_csv):
        site_view.show_table(sites)


@site.command()
@click.argument("name")
@selection.past_options
def show(name: str, as_json: bool, **past: Any) -> None:
    """Show all that is known of a site, with its workers or its imported nodes."""
    ledger = open_ledger()
    cut = ledger.cut(**past)
    found = [each for each in ledger.port.past.sites(cut) if each.name == name]
    if not found:
        raise NotFound(f"site {ledger.site(name).name} did not exist yet at that point")
    _show(site_view.infos(ledger, found, cut)[0], as_json)


@site.command("set")
@click.argument("name")
@_fields
@click.option("--deny-owner", multiple=True, metavar="NAME", help="Stop running this owner's jobs.")
@click.option(
    "--unset",
    multiple=True,
    metavar="FIELD",
    help="A field such as cpus, or tag.NAME, resource.NAME, option.KEY or env.NAME.",
)
def set_site(
    name: str,
    allow_owner: tuple[str, ...],
    deny_owner: tuple[str, ...],
    unset: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Change a site. A job runs with its worker's rights, so allow only owners whom you trust."""
    fields = _given(given)
    if not (fields or unset or allow_owner or deny_owner):
        raise click.UsageError("say what to change, such as --cpus, --unset or --allow-owner")
    ledger = open_ledger()
    changed = ledger.set_site(
        name, unset=unset, allow_owners=allow_owner, deny_owners=deny_owner, **fields
    )
    _show(site_view.infos(ledger, [changed])[0], as_json)


def _show(info: site_view.SiteInfo, as_json: bool) -> None:
    site_view.show(info, as_json)
    sys.stdout.flush()
    if not as_json:
        site_view.warn_if_not_installed(info)


@site.command()
@click.argument("name")
@click.option("--timeout", default="5m", show_default=True, help="How long its jobs may take.")
def check(name: str, timeout: str, as_json: bool) -> None:
    """Try a site with a tiny job, and say what is wrong and how to mend it.

    Run it where the site's worker runs, as the same user. The exit status is 1 on a fault.
    """

    def say(finding: "Finding") -> None:
        if as_json:
            data.print_json(finding)
        else:
            terminal.say(f"{finding.result:9}{finding.step:11}{finding.message}")
            if finding.remedy:
                terminal.say(f"{'':20}To mend it: {finding.remedy}")
        sys.stdout.flush()

    seconds = parse_duration(timeout)
    found = open_ledger().check_site(name, timeout=seconds, on_finding=say)
    sys.exit(int(any(each.result == "fault" for each in found)))


@site.command()
@_change_of_state
def drain(name: str, reason: str | None, as_json: bool) -> None:
    """Start no more jobs at a site, and let those that run finish."""
    ledger = open_ledger()
    _say_state(ledger, ledger.drain_site(name, reason=reason), as_json)


@site.command()
@_change_of_state
def ban(name: str, reason: str | None, as_json: bool) -> None:
    """Drain a site that is broken: quick failures there cost jobs no retries."""
    ledger = open_ledger()
    _say_state(ledger, ledger.ban_site(name, reason=reason), as_json)


@site.command("open")
@_change_of_state
def open_site(name: str, reason: str | None, as_json: bool) -> None:
    """Let a site take jobs again, and lift its quarantines."""
    ledger = open_ledger()
    _say_state(ledger, ledger.open_site(name, reason=reason), as_json)


def _say_state(ledger: Client, site: Site, as_json: bool) -> None:
    if as_json:
        return data.print_json(site_view.infos(ledger, [site])[0])
    running = site.state != "open" and ledger.count(site=site.name, state=["matched", "running"])
    rest = f"; {terminal.plural(running, 'job')} there will run on" if running else ""
    terminal.say(f"site {site.name} is {site.state}{rest}")


@site.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
def export(names: tuple[str, ...], as_json: bool) -> None:
    """Print sites as a Pegasus 5 catalog; by default, all that run jobs."""
    sys.stdout.buffer.write(open_ledger().export_sites(*names, as_json=as_json).encode())
