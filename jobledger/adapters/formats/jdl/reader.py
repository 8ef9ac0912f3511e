"""Recognise JDL. The parser loads only when there is some to read."""

import re

from jobledger.adapters.formats.source import Format, Reading, Source

#: Comments, a template's tags and an opening bracket, then `Name =`.
_OPENING = re.compile(
    r"(?:\s++|(?:#|//|\{[{%]).*+|/\*(?s:.*?)\*/|\[(?!\[))*+[A-Za-z_][\w.]*+\s*+=(?!=)"
)
_KNOWN = re.compile(r"(?i)\b(?:executable|jobname|arguments|(?:in|out)putsandbox|nodes)\s*+=")


def recognise(source: Source) -> int:
    if source.text.startswith("#!") or not _OPENING.match(source.text):
        return 0
    return 69 if _KNOWN.search(source.text) else 60 if ";" in source.text else 0


def read(source: Source) -> Reading:
    from jobledger.adapters.formats.jdl.jobs import read_jobs

    return read_jobs(source)


FORMAT = Format(recognise, read)
