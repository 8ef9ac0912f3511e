"""From the entries of a site file, whatever its syntax, to descriptions of sites."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError

from jobledger.adapters.formats.placeholders import find_placeholder, unfilled
from jobledger.adapters.formats.sites import fields, pegasus
from jobledger.adapters.formats.source import Reading, Source
from jobledger.domain.errors import BadInput
from jobledger.domain.site import credentials, decisions
from jobledger.domain.site.credentials import Place
from jobledger.domain.site.description import Description


def refuse_template(source: Source) -> None:
    """Only Jinja's marks count: HTCondor's and Slurm's own patterns look like the other kinds."""
    for number, line in enumerate(source.text.split("\n"), 1):
        found = ("{{" in line or "{%" in line) and find_placeholder(line, command=True)
        if found and found.startswith("{") and not line.lstrip().startswith("#"):
            raise source.error(number, unfilled(found).replace("submit", "add"))


class Catalog:
    def __init__(
        self, source: Source, model: type[fields.Fields], line_of: Callable[[Place], int | None]
    ) -> None:
        self._source, self._model, self._line_of = source, model, line_of
        self._sites: dict[str, Description] = {}
        self._places: dict[str, Place] = {}
        self._partial: set[str] = set()
        self._credentials: list[str] = []

    def add(self, place: Place, entry: Any) -> None:
        name = entry.get("name") if isinstance(entry, dict) else None
        if not isinstance(name, str | int):
            raise self._error(place, "a site is a mapping with a name, such as {name: hpc}")
        if (name := str(name)) in self._sites:
            first = self._line_of(self._places[name])
            raise self._error(place, f"site {name} is also on line {first}: merge or rename them")

        def report(within: Place) -> None:
            message = f"site {name}: {fields.dotted(within)} holds a credential, "
            line = self._line_of((*place, *within))
            self._credentials.append(self._source.at(line, message + credentials.REMEDY))

        entry = credentials.masked({k: v for k, v in entry.items() if k != "name"}, report)
        ours = entry.pop(pegasus.OURS, None)
        given = self._fields(self._model, name, place, entry)
        if ours is not None:
            added = self._fields(fields.Native, name, (*place, pegasus.OURS), ours)
            for key in sorted(added.keys() & given.keys()):
                message = f"site {name}: {key} is given here and outside it: keep one"
                raise self._error((*place, pegasus.OURS), message)
            given |= added
        elif self._model is not fields.Native:
            self._partial.add(name)
        site = Description(**given)
        site = replace(site, executor=site.executor or pegasus.executor(site))
        try:
            decisions.check_name(name)
            decisions.check(name, site)
        except BadInput as error:
            raise self._error(place, str(error)) from None
        self._sites[name], self._places[name] = site, place

    def finish(self, format: str, warnings: list[str]) -> Reading:
        if not self._sites:
            raise self._source.error(None, "the file has no sites: list at least one")
        partial, found = frozenset(self._partial), tuple(self._credentials)
        return Reading(format, [], warnings, self._sites, partial, found)

    def _fields(
        self, model: type[fields.Fields], name: str, place: Place, entry: Any
    ) -> dict[str, Any]:
        try:
            return model.model_validate(entry).stored()
        except ValidationError as invalid:
            within, problem = fields.problem(invalid)
            is_ours = model is not fields.Native and len(within) == 1
            if is_ours and within[0] in fields.Native.model_fields.keys() - model.model_fields:
                problem = f"Pegasus has no such field: put it under {pegasus.OURS}"
            message = ": ".join(filter(None, [f"site {name}", fields.dotted(within), problem]))
            raise self._error((*place, *within), message) from None

    def _error(self, place: Place, message: str) -> BadInput:
        return self._source.error(self._line_of(place), message)
