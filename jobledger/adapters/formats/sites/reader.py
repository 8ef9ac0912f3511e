"""Recognise site files. The parsers load only when there is one to read."""

import json
import re

from jobledger.adapters.formats.source import Format, Reading, Source

_XML = re.compile(r"\s*+<(?s:.*?)(?<=[<:])sitecatalog\b")
_INDENT = re.compile(r"(?m)^( *+)(?![#%\n]|---|//|```)")
_JOB_KEYS = {"command", "function", "jobs"}


def _top_keys(text: str) -> set[str]:
    """Of a YAML or JSON mapping, without the cost of parsing YAML."""
    first = _INDENT.search(text)
    if not first or text.startswith("#!") or "sites" not in text.lower():
        return set()
    if text[first.end() :].lstrip().startswith("{"):
        try:
            return {key.lower() for key in json.loads(text)}
        except (ValueError, RecursionError):
            start = r"[{,]\s*+"
    else:
        start = f"^{first[1]}"
    return set(re.findall(rf"""(?m){start}["']?(\w++)["']?[ \t]*+:""", text.lower()))


def recognise_yaml(source: Source) -> int:
    keys = _top_keys(source.text)
    return 70 if "sites" in keys and not keys & _JOB_KEYS else 0


def read_yaml(source: Source) -> Reading:
    from jobledger.adapters.formats.sites import yaml_catalog

    return yaml_catalog.read(source)


def read_xml(source: Source) -> Reading:
    from jobledger.adapters.formats.sites import xml_catalog

    return xml_catalog.read(source)


YAML = Format(recognise_yaml, read_yaml)
XML = Format(lambda source: 90 if _XML.match(source.text) else 0, read_xml)
