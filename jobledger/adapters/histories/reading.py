"""Tells a history's format from its content, and hands it to that format's reader."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

from jobledger.adapters.histories import swf, text
from jobledger.adapters.histories.history import History, Item, Options, Rejected
from jobledger.adapters.histories.json_stream import JsonStream
from jobledger.adapters.histories.pbs import accounting, listing, nodes, qstat
from jobledger.adapters.histories.slurm import json_jobs, parsable
from jobledger.adapters.histories.text import Line, Unusable
from jobledger.domain.errors import BadInput

#: A banner, a shell prompt or a torn line may come before the first record.
_OPENING_LINES = 50
_JSON_FORMATS = {"Jobs": "qstat", "nodes": "pbsnodes", "jobs": "sacct"}
_READABLE = (
    "give a PBS accounting log, an SWF file, or the output of `qstat -f`, `pbsnodes -a`, "
    "`sacct --parsable2` or `sacct --json`"
)
_NOT_TEXT = "this is not UTF-8 text: save it as UTF-8, or unpack it if it is not gzipped"
_DELIMITED = re.compile(r'(?i)\bJobID(?:Raw)?"?([,;\t])')


def read(name: str, file: IO[bytes], options: Options) -> History:
    """Raises `BadInput` for a file that cannot be used: here if its opening shows that."""
    try:
        format, items = _recognise(text.chunks(file), options)
        opening = []
        for item in islice(items, _OPENING_LINES):
            opening.append(item)
            if not isinstance(item, Rejected):
                break
    except Unusable as error:
        raise _refusal(name, error) from None
    return History(format, chain(opening, _named(name, items)))


def _named(name: str, items: Iterator[Item]) -> Iterator[Item]:
    try:
        yield from items
    except Unusable as error:
        raise _refusal(name, error) from None


def _refusal(name: str, error: Unusable) -> BadInput:
    return BadInput(f"{name}, line {error.line}: {error}")


def _recognise(chunks: Iterator[str], options: Options) -> History:
    first = next(chunks)
    chunks = chain([first], chunks)
    if first.lstrip("\ufeff \t\n").startswith("{"):
        return _from_json(JsonStream(chunks), options)
    lines = text.lines(chunks)
    opening = list(islice(lines, _OPENING_LINES))
    if not opening:
        return History("empty", iter(()))
    return _from_text(opening, chain(opening, lines), options)


def _from_text(opening: list[Line], lines: Iterator[Line], options: Options) -> History:
    number, first = opening[0]
    if first.startswith(("#!", "#PBS", "#SBATCH")):
        raise Unusable(number, "this is a job script, not a history: use `jobledger submit`")
    for (_, line), (_, following) in zip(opening, [*opening[1:], (0, "")], strict=True):
        if accounting.RECORD.match(line):
            return History("pbs-accounting", accounting.read(lines, options))
        if qstat.HEADING.match(line):
            return History("qstat", qstat.read(listing.from_text(lines, qstat.HEADING), options))
        if nodes.HEADING.match(line) and nodes.FIRST_ATTRIBUTE.match(following):
            return History("pbsnodes", nodes.read(listing.from_text(lines, nodes.HEADING)))
        if swf.OPENING.match(line):
            return History("swf", swf.read(lines))
        if parsable.opens(line, options):
            return History("sacct", parsable.read(lines, options))
    if text.is_damaged(first):
        raise Unusable(number, _NOT_TEXT)
    if delimited := _DELIMITED.search(first):
        raise Unusable(
            number, f"its columns are separated by {delimited[1]!r}, not '|': {parsable.REMEDY}"
        )
    if "jobid" in first.lower().split():
        raise Unusable(number, f"`sacct` cuts values short in this layout: {parsable.REMEDY}")
    raise Unusable(number, f"this is not a history of jobs: {_READABLE}")


def _from_json(stream: JsonStream, options: Options) -> History:
    keys = stream.keys()
    others: set[str] = set()
    for key in keys:
        if key in _JSON_FORMATS:
            return History(_JSON_FORMATS[key], _json_items(stream, chain([key], keys), options))
        if len(others) > _OPENING_LINES:
            break
        others.add(key)
        stream.value()
    if "pbs_version" in others and others <= {"timestamp", "pbs_version", "pbs_server"}:
        return History("qstat", iter(()))
    raise Unusable(1, f"this JSON lists neither jobs nor nodes: {_READABLE}")


def _json_items(stream: JsonStream, keys: Iterator[str], options: Options) -> Iterator[Item]:
    for key in keys:
        if key == "Jobs":
            yield from qstat.read(listing.from_json(stream.members(qstat.JSON_KEY)), options)
        elif key == "nodes":
            yield from nodes.read(listing.from_json(stream.members()))
        elif key == "jobs":
            yield from json_jobs.read(stream.members())
        else:
            stream.value()
