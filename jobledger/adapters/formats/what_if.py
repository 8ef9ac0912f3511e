"""A what-if file: the sites, limits and settings that are to differ from the ledger's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from jobledger.adapters.formats import yaml_tree
from jobledger.adapters.formats.sites import fields
from jobledger.adapters.formats.source import load
from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import parse_duration
from jobledger.domain.simulation.scenario import SETTINGS, BadChange, Scenario, SiteEdit, at

_DESCRIBED = ("cpus", "memory", "gpus", "resources", "walltime", "tags", "arch", "os")
_LIMITS = ("limits", "remove_limits")
_SITE_KEYS = (*_DESCRIBED, *_LIMITS, "takes_from")
_KEYS = ("sites", "add_sites", "remove_sites", *_LIMITS, *SETTINGS)
#: PBS would take it for bytes, which nobody means.
_BARE_SIZE = re.compile(r"\.mem\s*=.*=\s*[1-9]\d*\s*\]")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@contextmanager
def opened(path: str) -> Iterator[Scenario]:
    """A change that proves impossible within the block is reported with its line."""
    source = load(path, "Name a YAML file with the changes to try")
    documents = yaml_tree.load(source, ())
    if len(documents) > 1:
        raise source.error(yaml_tree.line_of(source, [1]), "write one document: remove the ---")
    given = documents[0] if documents else None
    if not isinstance(given, dict | None):
        raise source.error(1, f"write a mapping with any of {', '.join(_KEYS)}")
    try:
        yield parse(given or {})
    except BadChange as bad:
        raise source.error(yaml_tree.line_of(source, [0, *bad.place]), str(bad)) from None


def parse(given: Mapping[str, Any]) -> Scenario:
    _known(given, _KEYS)
    sites, added = (
        {name: _site(each, key, name) for name, each in _mapping(given.get(key), key).items()}
        for key in ("sites", "add_sites")
    )
    lists = (_texts(given, key) for key in ("remove_sites", *_LIMITS))
    settings = {name: _setting(name, given[name]) for name in SETTINGS if name in given}
    return Scenario(sites, added, next(lists), next(lists), next(lists), settings)


def _mapping(value: object, *place: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise BadChange(place, "write a mapping of names and values here")
    return {str(name): each for name, each in (value or {}).items()}


def _known(given: Mapping[str, Any], keys: Sequence[str], *place: str) -> None:
    for key in (key for key in given if key not in keys):
        near = get_close_matches(key.lower(), keys, 1)
        remedy = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(keys)}"
        raise BadChange((*place, key), f"there is no such key here: {remedy}")


def _texts(given: Mapping[str, Any], key: str, *place: str) -> tuple[str, ...]:
    value = given.get(key) or ()
    items = value if isinstance(value, list | tuple) else [value]
    for index, item in enumerate(items):
        if not isinstance(item, str):
            example = ', such as "max_run=[u:alice=4]"' * (key in _LIMITS)
            raise BadChange((*place, key, index), f"write a list of texts here{example}")
        if key == "limits" and _BARE_SIZE.search(item):
            raise BadChange((*place, key, index), "give each size a unit, as in 512mb or 4gb")
    return tuple(item.strip() for item in items)


def _site(value: object, *place: str) -> SiteEdit:
    given = _mapping(value, *place)
    _known(given, _SITE_KEYS, *place)
    described = {key: given[key] for key in _DESCRIBED if key in given}
    resources = _mapping(described.pop("resources", None), *place, "resources")
    kept = {name: count for name, count in resources.items() if count is not None}
    try:
        found = fields.Native.model_validate(described | {"resources": kept}).stored()
    except ValidationError as invalid:
        inner, problem = fields.problem(invalid)
        raise BadChange((*place, *inner), problem) from None
    cleared = {key: () if key == "tags" else None for key in described}
    found["resources"] = dict.fromkeys(resources) | found["resources"]
    limits, removed, others = (_texts(given, key, *place) for key in (*_LIMITS, "takes_from"))
    return SiteEdit(cleared | found, limits, removed, others)


def _setting(name: str, value: object) -> object:
    if name.endswith("_shares"):
        return {who: _share(share, name, who) for who, share in _mapping(value, name).items()}
    text = str(value).strip().lower()
    with at(name):
        if value is None or isinstance(value, Mapping | list):
            raise BadInput("write one value here")
        if name == "order":
            if text not in ("fair-share", "fcfs"):
                raise BadInput(f"{value!r} is not an order: choose fair-share or fcfs")
            return text
        if name == "backfill":
            if text not in _TRUTHS:
                raise BadInput(f"write true or false, not {value!r}")
            return _TRUTHS[text]
        return 0 if text == "0" else parse_duration(text)


def _share(value: Any, *place: str) -> float | None:
    try:
        if value is None or 1e-6 <= float(value) <= 1e9:
            return None if value is None else float(value)
    except (TypeError, ValueError):
        pass
    raise BadChange(place, f"{value!r} is not a share: write a number above 0, such as 3")
