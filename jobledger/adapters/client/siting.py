"""The part of the Python API that adds, changes and exports sites."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from jobledger.adapters.client import context
from jobledger.adapters.client.connection import Connection
from jobledger.adapters.client.event_filters import several
from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.domain.site.description import UNDESCRIBED, Description, with_directory
from jobledger.domain.site.state import Site
from jobledger.engine.messages import SiteChange

if TYPE_CHECKING:
    from jobledger.adapters.formats.source import Reading

#: What a Pegasus catalog cannot say, and so does not take away.
_OURS = ("options", "tags", "cpus", "memory", "gpus", "resources", "walltime")
#: The fields whose entries can be unset one by one, as in `tag.NAME`.
_COLLECTIONS = {"tag": "tags", "resource": "resources", "option": "options", "env": "env"}
_USES = ("scratch", "storage")


class Added(NamedTuple):
    site: Site
    #: What was said of it before; None if it is new.
    before: Description | None


class Siting(Connection):
    def site(self, name: str) -> Site:
        for site in self.port.sites():
            if site.name == name:
                return site
        raise NotFound(f"there is no site {name!r}: see `jobledger site list`")

    def add_sites(
        self, file: "str | os.PathLike[str] | Reading", *, update: bool = False
    ) -> list[Added]:
        """Add every site of a Pegasus catalog or a native site file, or none of them.

        A name that is taken is refused, unless `update` is set.
        """
        from jobledger.adapters.formats.reading import read_sites
        from jobledger.adapters.formats.source import Reading

        reading = file if isinstance(file, Reading) else read_sites(file)
        if reading.credentials:
            first, *others = reading.credentials
            lines = ", ".join(other.partition(": ")[0].rpartition(":")[2] for other in others)
            raise BadInput(first + f". Mend these lines too: {lines}" * bool(others))
        return self._add(reading.sites, update, reading.partial, reading.format == "sites")

    def add_site(self, name: str, *, update: bool = False, **fields: Any) -> Added:
        """Add a site with the fields of a native site file. Plain numbers are bytes and seconds."""
        from jobledger.adapters.formats.sites.pegasus import executor

        site = Description(**_stored(fields))
        site = replace(site, executor=site.executor or executor(site))
        return self._add({name: site}, update, frozenset(), True)[0]

    def _add(
        self, sites: Mapping[str, Description], update: bool, partial: frozenset[str], is_ours: bool
    ) -> list[Added]:
        from jobledger.adapters.executors.local import machine

        self._set_up()
        had = {site.name: site.description for site in self.port.sites()}
        wanted, here = dict(sites), machine.description()
        for name, site in sites.items():
            if name in had and name in partial:
                wanted[name] = replace(site, **{key: getattr(had[name], key) for key in _OURS})
            elif name not in had and is_ours and site.executor in (None, "local"):
                wanted[name] = replace(site, arch=site.arch or here.arch, os=site.os or here.os)
        added = self.port.add_sites(wanted, context.identity()[0], update)
        return [Added(site, had.get(site.name)) for site in added]

    def _set_up(self) -> None:
        """An empty database gets its ledger, and with it `local`, from the first write."""
        if not self.port.sites():
            self.port.add_sites({}, context.identity()[0], False)

    def set_site(
        self,
        name: str,
        *,
        unset: Iterable[str] = (),
        allow_owners: Iterable[str] = (),
        deny_owners: Iterable[str] = (),
        **fields: Any,
    ) -> Site:
        """Change some of a site's fields. Tags, resources, options and variables add to its own.

        `unset` names fields, or entries such as `tag.NAME` and `resource.NAME`.
        """
        self._set_up()
        site, given = self.site(name), _stored(fields)
        wanted = site.description
        for what in several(unset):
            wanted = _without(name, wanted, what)
        for use in (use for use in _USES if fields.get(use) and "directories" not in fields):
            path = os.path.abspath(fields[use])
            given["directories"] = with_directory(wanted.directories, use, path)
            wanted = replace(wanted, directories=given["directories"])
        if "tags" in given:
            given["tags"] = tuple(dict.fromkeys(wanted.tags + given["tags"]))
        for key in given.keys() & {"resources", "options", "extensions"}:
            given[key] = getattr(wanted, key) | given[key]
        if "profiles" in given:
            added = {k: wanted.profiles.get(k, {}) | it for k, it in given["profiles"].items()}
            given["profiles"] = wanted.profiles | added
        wanted = replace(wanted, **given)
        changed = tuple(
            key
            for key in Description.__struct_fields__
            if getattr(wanted, key) != getattr(site.description, key)
        )
        storage = site.storage and fields.get("storage") and os.path.abspath(fields["storage"])
        owners = several(allow_owners), several(deny_owners)
        return self.port.set_site(SiteChange(name, *owners, storage or None, changed, wanted))

    def drain_site(self, name: str, *, reason: str | None = None) -> Site:
        """Start no more jobs there, and let those that run finish."""
        return self.port.set_site(SiteChange(name, state="draining", reason=reason))

    def ban_site(self, name: str, *, reason: str | None = None) -> Site:
        """Drain it, and let no quick failure there cost a job a retry."""
        return self.port.set_site(SiteChange(name, state="banned", reason=reason))

    def open_site(self, name: str, *, reason: str | None = None) -> Site:
        """Let it take jobs again, and lift its quarantines."""
        return self.port.set_site(SiteChange(name, state="open", reason=reason))

    def export_sites(self, *names: str, as_json: bool = False) -> str:
        """A Pegasus 5 catalog of these sites; by default, of all that run jobs."""
        from jobledger.adapters.formats.sites import writing

        sites = [*map(self.site, names)] or [site for site in self.port.sites() if site.executor]
        for site in (site for site in sites if not site.executor):
            raise Refused(f"site {site.name} only holds imported history, so it has no catalog")
        if not sites:
            raise NotFound("this database holds no ledger yet, so there is no site to export")
        return writing.catalog({site.name: site.description for site in sites}, as_json)


def _stored(given: dict[str, Any]) -> dict[str, Any]:
    if not given:
        return {}
    from pydantic import ValidationError

    from jobledger.adapters.formats.sites import fields

    values = dict(given)
    for key, unit in (("memory", "b"), ("walltime", "s")):
        value = values.get(key)
        value = value.total_seconds() if isinstance(value, timedelta) else value
        if isinstance(value, int | float):
            values[key] = f"{value:f}{unit}"
    values |= {use: os.path.abspath(values[use]) for use in _USES if values.get(use)}
    try:
        return fields.Native.model_validate(values).stored()
    except ValidationError as invalid:
        place, problem = fields.problem(invalid)
        raise BadInput(f"{fields.dotted(place)}: {problem}") from None


def _without(name: str, site: Description, what: str) -> Description:
    field, _, entry = what.partition(".")
    field = _COLLECTIONS.get(field, field.replace("-", "_"))
    if field in _USES and not entry:
        return replace(site, directories=with_directory(site.directories, field, None))
    if field in Description.__struct_fields__ and not entry:
        return replace(site, **{field: getattr(UNDESCRIBED, field)})
    if field not in _COLLECTIONS.values():
        choices = [*Description.__struct_fields__[1:], *_USES, *(f"{c}.NAME" for c in _COLLECTIONS)]
        raise BadInput(f"{what!r} cannot be unset: choose from {', '.join(choices)}")
    has = site.profiles.get("env", {}) if field == "env" else getattr(site, field)
    if entry and entry not in has:
        raise NotFound(f"site {name} has no {what}: see `jobledger site show {name}`")
    if field == "tags":
        return replace(site, tags=tuple(tag for tag in has if tag != entry))
    rest = {key: value for key, value in has.items() if entry and key != entry}
    if field == "env":
        profiles = site.profiles | {"env": rest}
        return replace(site, profiles={key: each for key, each in profiles.items() if each})
    return replace(site, **{field: rest})
