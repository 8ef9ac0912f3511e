"""Cutting a large sync into several, since a server would refuse it however often it was sent."""

import hashlib
from collections.abc import Iterator
from typing import Any

from msgspec import json
from msgspec.structs import replace

from jobledger.domain.job.reports import End
from jobledger.domain.trial.metrics import Measurements
from jobledger.engine.messages import CHUNK, SYNC_BYTES, Sync

#: What cannot be parted, by the fields of a `Sync`.
_Item = dict[str, list[Any]]
#: The rest is for what only the last part has.
_FULL = SYNC_BYTES * 3 // 4


def split(whole: Sync) -> list[Sync]:
    """Numbered on from its batch. Only the last one claims, and only its answer matters."""
    if len(whole.reports) <= CHUNK and _size(whole) <= SYNC_BYTES:
        return [whole]
    parts, size = [Sync(whole.worker, whole.batch)], 0
    for item in _items(whole):
        if size and (size + _size(item) > _FULL or len(parts[-1].reports) == CHUNK):
            parts.append(Sync(whole.worker, whole.batch + len(parts)))
            size = 0
        size += _size(item)
        for name, values in item.items():
            getattr(parts[-1], name).extend(values)
    # An earlier answer may have told of a cancel, which the ledger tells only once unasked.
    parts[-1] = replace(
        parts[-1], room=whole.room, wants_held=True, wants_pending=whole.wants_pending,
        unknown=whole.unknown,
    )  # fmt: skip
    return parts


def _size(value: object) -> int:
    return len(json.encode(value))


def _items(whole: Sync) -> Iterator[_Item]:
    """An attempt's output and metrics come before its end, and its small files with it."""
    yield from ({"output": [piece]} for piece in whole.output)
    yield from ({"measurements": [half]} for each in whole.measurements for half in _halved(each))
    contents = {hashlib.sha256(each).hexdigest(): each for each in whole.contents}
    for report in whole.reports:
        named = [file.digest for file in report.outcome.files] if type(report) is End else []
        # With each report that names it, or a cleaning between two parts could take it.
        yield {"reports": [report], "contents": [contents[it] for it in named if it in contents]}
    yield from ({"streamed": [each]} for each in whole.streamed)


def _halved(it: Measurements) -> Iterator[Measurements]:
    if (middle := len(it.steps) // 2) and _size(it) > _FULL:
        yield from _halved(replace(it, steps=it.steps[:middle], final=None))
        yield from _halved(replace(it, steps=it.steps[middle:]))
    else:
        yield it
