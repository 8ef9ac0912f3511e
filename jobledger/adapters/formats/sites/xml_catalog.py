"""Pegasus 4 site catalogs, which are put in the shape of version 5 and read as that is."""

import io
from typing import Any, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException, sax

from jobledger.adapters.formats.sites import fields, pegasus, variables
from jobledger.adapters.formats.sites.catalog import Catalog, refuse_template
from jobledger.adapters.formats.source import Reading, Source
from jobledger.domain.site.credentials import Place

_DEEPEST = 8
_MOST_ELEMENTS = 200_000
#: By element: the children that become lists, and the keys of those.
_LISTS = {
    "sitecatalog": {"site": "sites"},
    "site": {
        "directory": "directories",
        "grid": "grids",
        "replica-catalog": "x-replica-catalogs",
        "metadata": "x-metadata",
    },
    "directory": {"file-server": "fileServers"},
    "replica-catalog": {"alias": "aliases", "connection": "connections"},
}
#: Attributes, less their hyphens.
_RENAMED = {
    "handle": "name",
    "os": "os.type",
    "osrelease": "os.release",
    "osversion": "os.version",
    "glibc": "x-glibc",
    **{key.lower(): key for key in (*pegasus.GRID_TEXTS, *pegasus.GRID_COUNTS)},
    **{key.lower(): key for key in ("freeSize", "totalSize", "sharedFileSystem")},
}


class _Element(NamedTuple):
    tag: str
    line: int | None
    attributes: dict[str, str]
    children: list["_Element"]
    text: list[str]


class _Builder(ContentHandler):
    """ElementTree would forget the lines."""

    def __init__(self, source: Source) -> None:
        self._source, self._count = source, 0
        self.open = [_Element("", None, {}, [], [])]

    def setDocumentLocator(self, locator: Locator) -> None:
        self._where = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        own = {key: text for key, text in attrs.items() if ":" not in key and key != "xmlns"}
        element = _Element(name.rpartition(":")[2], self._where.getLineNumber(), own, [], [])
        if len(self.open) > _DEEPEST:
            raise self._source.error(element.line, "no catalog is nested so deep: check its tags")
        self._count += 1
        if self._count > _MOST_ELEMENTS:
            problem = f"a catalog may have {_MOST_ELEMENTS:,} elements: split it"
            raise self._source.error(element.line, problem)
        self.open[-1].children.append(element)
        self.open.append(element)

    def endElement(self, name: str) -> None:
        self.open.pop()

    def characters(self, content: str) -> None:
        self.open[-1].text.append(content)


def read(source: Source) -> Reading:
    refuse_template(source)
    source = variables.shield(source)
    root = _parse(source)
    if root.tag != "sitecatalog":
        raise source.error(root.line, f"a site catalog starts with <sitecatalog>, not <{root.tag}>")
    if (version := root.attributes.get("version", "4")).partition(".")[0] != "4":
        message = f"version {version} is not read: convert it to 4 or 5 with pegasus-sc-converter"
        raise source.error(root.line, message)
    lines: dict[Place, int | None] = {}
    tree = variables.fill(source, _entry(source, root, (), lines))

    def line_of(place: Place) -> int | None:
        return lines[place] if place in lines else line_of(place[:-1])

    catalog = Catalog(source, fields.Pegasus4, line_of)
    for index, entry in enumerate(tree.get("sites", ())):
        for directory in entry.get("directories", ()):
            if "type" in directory:
                directory["type"] = directory["type"].replace("-", "")
        if "name" not in entry:
            raise source.error(line_of(("sites", index)), 'a site needs a name: add handle="NAME"')
        catalog.add(("sites", index), entry)
    return catalog.finish("pegasus-sites-xml", [])


def _parse(source: Source) -> _Element:
    builder = _Builder(source)
    try:
        sax.parse(io.StringIO(source.text), builder)
    except SAXParseException as error:
        message = f"this is not valid XML ({error.getMessage()}): check the tags and quotes"
        raise source.error(error.getLineNumber(), message) from None
    except DefusedXmlException:
        line = source.text.count("\n", 0, max(source.text.find("<!DOCTYPE"), 0)) + 1
        message = "entities and outside documents are not read: remove the DOCTYPE"
        raise source.error(line, message) from None
    return builder.open[0].children[0]


def _entry(
    source: Source, element: _Element, place: Place, lines: dict[Place, int | None]
) -> dict[str, Any]:
    lines[place] = element.line
    entry: dict[str, Any] = {
        _RENAMED.get(key.replace("-", "").lower(), key): text
        for key, text in element.attributes.items()
        if text
    }
    lists = _LISTS.get(element.tag, {})
    for key in sorted(entry.keys() & {"profiles", *lists.values()}):
        raise source.error(element.line, f"<{element.tag}> has no attribute {key}: remove it")
    if text := "".join(element.text).strip():
        if "key" not in entry:
            raise source.error(element.line, f"<{element.tag}> holds stray text: remove it")
        entry[entry.pop("key")] = text
    for child in element.children:
        if child.tag == "profile" and element.tag in ("site", "file-server"):
            namespace, key = (child.attributes.get(name, "") for name in ("namespace", "key"))
            values = entry.setdefault("profiles", {}).setdefault(namespace.lower(), {})
            if not (namespace and key) or child.children:
                message = 'write a profile as <profile namespace="env" key="NAME">VALUE</profile>'
                raise source.error(child.line, message)
            if key in values:
                raise source.error(child.line, f"the profile {key} is given twice: keep one")
            values[key] = "".join(child.text).strip()
            within = (*place, "profiles", namespace.lower())
            lines[(*within, key)] = lines[within] = child.line
        elif child.tag in lists:
            others = entry.setdefault(lists[child.tag], [])
            others.append(_entry(source, child, (*place, lists[child.tag], len(others)), lines))
        else:
            message = f"<{child.tag}> cannot stand in <{element.tag}>: correct it, or remove it"
            raise source.error(child.line, message)
    return entry
