"""Sites, and what happens to them, in a few words."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import convert

from jobledger.adapters.commands.terminal import plural
from jobledger.domain.quantities import format_duration, format_size, format_time
from jobledger.domain.site.description import Description, Extensions, Profiles


def lines(site: Description) -> dict[str, object]:
    """Each thing that is said of a site, under a label of its own."""
    found: dict[str, object] = {}
    for label, value in _said(site):
        if value not in (None, ""):
            found[label] = f"{found[label]}; {value}" if label in found else value
    return found


def _said(site: Description) -> Iterator[tuple[str, object]]:
    yield "executor", site.executor
    yield from ((f"option {key}", value or '""') for key, value in site.options.items())
    yield "arch", site.arch
    yield "os", site.os
    yield "os release", site.os_release
    yield "os version", site.os_version
    yield "tags", ", ".join(site.tags)
    yield "max cpus", site.cpus
    yield "max memory", None if site.memory is None else format_size(site.memory)
    yield "max gpus", site.gpus
    yield "max walltime", None if site.walltime is None else format_duration(site.walltime)
    yield from ((f"resource {name}", amount) for name, amount in site.resources.items())
    for directory in site.directories:
        yield directory.type, directory.path + " (shared file system)" * bool(directory.shared)
        yield from _kept(f"{directory.type} ", {}, directory.extensions)
        for server in directory.file_servers:
            label = f"{directory.type} {server.operation}"
            yield label, server.url
            yield from _kept(f"{label} ", server.profiles, server.extensions)
    for grid in site.grids:
        label = f"grid {grid.job_type or ''}".strip()
        attributes = "".join(f", {name}={value}" for name, value in grid.attributes.items())
        yield label, f"{grid.contact} ({grid.type}, {grid.scheduler}{attributes})"
        yield from _kept(f"{label} ", {}, grid.extensions)
    yield from _kept("", site.profiles, site.extensions)


def _kept(prefix: str, profiles: Profiles, extensions: Extensions) -> Iterator[tuple[str, object]]:
    for namespace, values in profiles.items():
        yield from ((f"{prefix}{namespace} {key}", str(it) or '""') for key, it in values.items())
    yield from ((prefix + key, text) for key, text in extensions.items())


def differences(before: Description, after: Description) -> list[str]:
    had, has = lines(before), lines(after)
    found = [
        f"{label}: {had.get(label, '(none)')} -> {has.get(label, '(none)')}"
        for label in had | has
        if had.get(label) != has.get(label)
    ]
    # Labels leave out order, types and the last digits of amounts.
    fields = Description.__struct_fields__
    return found or [f"{f}: changed" for f in fields if getattr(before, f) != getattr(after, f)]


def place(node: str | None) -> str:
    return "the whole site" if node is None else f"node {node}"


def evidence(jobs: int, owners: int) -> str:
    return f"{plural(jobs, 'job')} of {plural(owners, 'owner')} failed quickly"


def _added(data: dict[str, Any]) -> str:
    if data["executor"] is None:
        return "for imported history"
    said = {"executor": data["executor"], "owners": ", ".join(data["owners"])}
    described = said | lines(convert(data.get("description", {}), Description))
    described |= {"storage": data["storage"]} if data.get("storage") else {}
    return "; ".join(f"{label}: {value}" for label, value in described.items())


def _changed(data: dict[str, Any]) -> str:
    return "; ".join(differences(*(convert(data[key], Description) for key in ("before", "after"))))


def _quarantined(data: dict[str, Any]) -> str:
    failures, probe_at = data["evidence"], data["probe_at"]
    jobs = list(dict.fromkeys(each["job"] for each in failures))
    named = ", ".join(jobs[:5]) + ", ..." * (len(jobs) > 5)
    when = format_time(probe_at) if isinstance(probe_at, int) else probe_at
    owners = len({each["owner"] for each in failures})
    seen = evidence(len(failures) + data.get("more", 0), owners)
    return f"{place(data['node'])}: {seen} ({named}); next probe at {when}"


def _with_reason(words: str, data: dict[str, Any]) -> str:
    return f"{words}: {data['reason']}" if data.get("reason") else words


#: By type: an event's data in words.
EVENTS: dict[str, Callable[[dict[str, Any]], str]] = {
    "site.added": _added,
    "site.changed": _changed,
    "site.opened": lambda data: _with_reason("takes jobs again", data),
    "site.drained": lambda data: _with_reason("takes no new jobs", data),
    "site.banned": lambda data: _with_reason(
        "takes no new jobs, and quick failures cost no retry", data
    ),
    "site.quarantined": _quarantined,
    "site.quarantine-lifted": lambda data: _with_reason(place(data["node"]), data),
}
