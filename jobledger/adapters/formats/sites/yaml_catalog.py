"""Pegasus 5 site catalogs, and Jobledger's own site files, which lack the key `pegasus`."""

from collections.abc import Iterator
from typing import Any

from jobledger.adapters.formats import yaml_tree
from jobledger.adapters.formats.sites import fields, variables
from jobledger.adapters.formats.sites.catalog import Catalog, refuse_template
from jobledger.adapters.formats.source import Reading, Source
from jobledger.domain.errors import BadInput
from jobledger.domain.site.credentials import Place


def read(source: Source) -> Reading:
    # An exported catalog quotes its values, and those may hold anything.
    if "x-jobledger" not in source.text:
        refuse_template(source)
    source = variables.shield(source)
    documents = variables.fill(source, yaml_tree.load(source, (), typed_if_exact=True))

    def error(place: Place, message: str) -> BadInput:
        return source.error(yaml_tree.line_of(source, place), message)

    [(number, document), *others] = [it for it in enumerate(documents) if it[1]] or [(0, {})]
    if others or not isinstance(document, dict):
        place = (others[0][0] if others else number,)
        raise error(place, "a site file is one mapping, with every site under `sites`")
    is_pegasus, warnings = "pegasus" in document, []
    if is_pegasus and str(document["pegasus"]).partition(".")[0] != "5":
        message = f"version {document['pegasus']} is not read: a catalog in YAML is version 5"
        raise error((number, "pegasus"), message)
    # x-pegasus says which program wrote the file, and nothing of its sites.
    for key in (key for key in document if key not in ("sites", "pegasus", "x-pegasus")):
        if not key.startswith("x-"):
            raise error((number, key), f"{key!r} cannot stand here: put each site under `sites`")
        line = yaml_tree.line_of(source, (number, key))
        warnings.append(source.at(line, f"{key} belongs to no site, and is not recorded"))

    model = fields.Pegasus5 if is_pegasus else fields.Native
    catalog = Catalog(source, model, lambda place: yaml_tree.line_of(source, place))
    for step, entry in _entries(document.get("sites")):
        catalog.add((number, "sites", step), entry)
    return catalog.finish("pegasus-sites" if is_pegasus else "sites", warnings)


def _entries(sites: Any) -> Iterator[tuple[str | int, Any]]:
    """A list of sites with names, or a mapping by name."""
    if isinstance(sites, dict):
        for name, entry in sites.items():
            yield name, {"name": name, **(entry or {})} if isinstance(entry, dict | None) else entry
    elif sites is not None:
        yield from enumerate(sites if isinstance(sites, list) else [sites])
