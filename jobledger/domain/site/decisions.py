"""What each command does to a site."""

import re
from collections.abc import Sequence

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from jobledger.domain import imports
from jobledger.domain.capacity import Resources, resource_name_problem
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Event, Fact, Recorded
from jobledger.domain.imports import ImportFinished
from jobledger.domain.site import credentials, events, pilots
from jobledger.domain.site.description import Description
from jobledger.domain.site.state import EVERYONE, LOCAL, Site, SiteState, fold

_NOTHING = Resources(0, 0, 0)
_NAME = re.compile(r"\w[\w.-]{0,63}")


def add_local(
    creator: str, capacity: Resources, storage: str, machine: Description, now: int
) -> list[Fact]:
    """A job runs with its worker's rights, so at first the site is its creator's alone."""
    return [Fact(now, events.SiteAdded("local", capacity, (creator,), storage, machine))]


def add(
    name: str, site: Site | None, wanted: Description, creator: str, update: bool, now: int
) -> list[Fact]:
    """Add a site, or with `update` record how its description differs from the one it has."""
    check_name(name)
    if site is None:
        _check(name, wanted)
        unnamed = replace(wanted, executor=None)
        added = events.SiteAdded(wanted.executor or "local", _NOTHING, (creator,), None, unnamed)
        return [Fact(now, added)]
    if not update:
        why = ", as in every ledger" * (name == LOCAL)
        raise Refused(
            f"there is a site {name} already{why}, so nothing was added: --update records what "
            "has changed"
        )
    had, executor = site.description, wanted.executor or site.executor
    if name == LOCAL or executor == "local":
        # These were found on the machine, so a file that is silent on them does not undo them.
        wanted = replace(wanted, arch=wanted.arch or had.arch, os=wanted.os or had.os)
    return describe(site, replace(wanted, executor=executor), now)


def describe(site: Site, wanted: Description, now: int) -> list[Fact]:
    _check(site.name, wanted)
    if (wanted.executor is None) != (site.executor is None):
        raise Refused(
            f"site {site.name} holds imported history, and runs nothing: add one of another name"
            if site.executor is None
            else f"site {site.name} runs jobs, so it needs an executor"
        )
    had, wants = asdict(site.description), asdict(wanted)
    fields = tuple(name for name in wants if wants[name] != had[name])
    before, after = (Description(**{name: each[name] for name in fields}) for each in (had, wants))
    return [Fact(now, events.SiteChanged(fields, before, after))] if fields else []


def _check(name: str, description: Description) -> None:
    def refuse(place: credentials.Place) -> None:
        where = ".".join(map(str, place))
        raise BadInput(f"site {name}: {where} holds a credential, {credentials.REMEDY}")

    check(name, description)
    credentials.masked(to_builtins(description), refuse)


def check(name: str, description: Description) -> None:
    if description.executor is not None and not _NAME.fullmatch(description.executor):
        raise BadInput(f"site {name}: {description.executor!r} cannot name an executor")
    amounts = {key: getattr(description, key) for key in ("cpus", "memory", "gpus", "walltime")}
    for key, amount in (*amounts.items(), *description.resources.items()):
        if amount is not None and not 0 <= amount < 1 << 63:
            raise BadInput(f"site {name} cannot have {amount} for {key}: give 0 or more")
    for problem in filter(None, map(resource_name_problem, description.resources)):
        raise BadInput(f"site {name}: {problem}")
    try:
        kept = pilots.read(description.options)
    except BadInput as error:
        raise BadInput(f"site {name}: {error}") from None
    if kept.most and description.executor not in (None, *pilots.SCHEDULERS):
        raise BadInput(f"site {name}: only a site whose executor is slurm or pbs can keep pilots")
    for directory in description.directories:
        urls = [server.url for server in directory.file_servers]
        is_remote = urls and all("://" in url and not url.startswith("file:") for url in urls)
        if not (directory.path.startswith("/") or is_remote):
            raise BadInput(f"site {name}: the directory {directory.path!r} must be absolute")
    if "\\x00" in repr(description).replace("\\\\", ""):
        raise BadInput(f"site {name}: a value holds a NUL character: remove it")


def change_state(site: Site, state: SiteState, reason: str | None, now: int) -> list[Fact]:
    """Opening a site also lifts its quarantines."""
    if site.executor is None:
        raise Refused(f"site {site.name} only holds imported history, and runs nothing")
    kind = {"open": events.SiteOpened, "draining": events.SiteDrained, "banned": events.SiteBanned}
    is_news = state != site.state or (state != "open" and site.mark and reason != site.mark.reason)
    facts = [Fact(now, kind[state](reason))] if is_news else []
    if state == "open":
        facts += [Fact(now, events.QuarantineLifted(q.node, reason)) for q in site.quarantines]
    return facts


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise BadInput(f"{name!r} cannot name a site: use up to 64 letters, digits, . _ and -")


def add_observed(now: int) -> list[Fact]:
    return [Fact(now, events.SiteAdded(None, _NOTHING, ()))]


def check_observable(name: str, executor: str | None) -> None:
    if executor not in (None, *pilots.SCHEDULERS):
        raise Refused(
            f"site {name} runs jobs of its own, and not through Slurm or PBS: record the "
            "cluster under another name"
        )


def observe(
    site: Site, nodes: Sequence[events.Node], dialect: events.Dialect | None, now: int
) -> list[Fact]:
    """What an import says of the site itself, if it is news."""
    check_observable(site.name, site.executor)
    facts = []
    if dialect is not None and dialect != site.dialect:
        facts.append(Fact(now, events.DialectSet(dialect)))
    known = set(site.nodes) if nodes else set()
    if changed := tuple(n for n in {node.name: node for node in nodes}.values() if n not in known):
        facts.append(Fact(now, events.NodesObserved(changed)))
    return facts


def retract(
    stream: Sequence[Recorded], import_id: str, finishes: Sequence[Recorded], now: int
) -> list[Fact]:
    """Void what an import said of the site, and say again what another had found there too.

    `finishes` are the ends of the imports that stand. Each found the site as it then was.
    """
    stands = imports.standing(event.fact for event in stream[1:])
    voided = [fact for fact in stands if imports.of_source(fact.caused_by) == import_id]
    if not voided:
        return []
    facts = [Fact(now, events.SiteRetracted(tuple(sorted({str(f.caused_by) for f in voided}))))]
    lost = {subject for fact in voided for subject in _subjects(fact.data)}
    left = set(map(id, stands)) - set(map(id, voided))
    words = [*finishes, *(event for event in stream if id(event.fact) in left)]
    for word in sorted(words, key=lambda event: event.position, reverse=True):
        found = lost & _subjects(word.fact.data)
        lost -= found
        if found and isinstance(word.fact.data, ImportFinished):
            then = fold([event for event in stream if event.position < word.position])
            source = imports.source(word.stream, 1)
            if None in found and then.dialect:
                facts.append(Fact(now, events.DialectSet(then.dialect), None, source))
            if nodes := tuple(node for node in then.nodes if node.name in found):
                facts.append(Fact(now, events.NodesObserved(nodes), None, source))
    return facts


def _subjects(event: Event) -> set[str | None]:
    """The names of the nodes that it tells of, with None for the dialect."""
    if isinstance(event, events.NodesObserved):
        return {node.name for node in event.nodes}
    names = event.nodes if isinstance(event, ImportFinished) else ()
    return {*names, None} if getattr(event, "dialect", None) else {*names}


def change_owners(site: Site, allow: Sequence[str], deny: Sequence[str], now: int) -> list[Fact]:
    if both := set(allow) & set(deny):
        raise BadInput(f"{min(both)} cannot be both allowed and denied")
    everyone = EVERYONE in (*site.owners, *allow) and EVERYONE not in deny
    if deny and everyone:
        raise Refused(f"site {site.name} allows everyone: deny '*' too, and allow owners by name")
    if strangers := [owner for owner in deny if owner not in site.owners]:
        raise Refused(
            f"{strangers[0]} is not allowed at site {site.name}, so cannot be denied: it allows "
            f"{', '.join(site.owners) or 'nobody'}"
        )
    allowed = tuple(dict.fromkeys(owner for owner in allow if owner not in site.owners))
    denied = tuple(dict.fromkeys(deny))
    return [Fact(now, events.OwnersChanged(allowed, denied))] if allowed or denied else []


def change_storage(site: Site, storage: str, now: int) -> list[Fact]:
    if not storage.startswith("/"):
        raise BadInput(f"storage must be an absolute path, not {storage!r}")
    return [] if storage == site.storage else [Fact(now, events.StorageChanged(storage))]


def admit_worker(site: Site, user: str | None) -> None:
    """A stranger's worker would run the site's jobs with that stranger's rights.

    The user is None for one whose token an operator granted for the site.
    """
    if site.executor is None:
        raise Refused(f"site {site.name} only holds imported history, and runs nothing")
    if user is not None and not site.allows(user):
        raise Refused(
            f"site {site.name} runs the jobs of {', '.join(site.owners) or 'nobody'}, and not "
            f"{user}'s. Its users' jobs run with each other's rights, so if they trust each "
            f"other: jobledger site set {site.name} --allow-owner {user}"
        )
