"""The table of the LFNs that an attempt read and stored."""

from collections.abc import Iterable

from jobledger.adapters.commands import terminal
from jobledger.domain.job.events import File
from jobledger.domain.quantities import format_size

ROLES = {"input": "in", "data": "out"}
#: Enough of a checksum to tell files apart by eye. `--json` has all of it.
_SHORT = 12


def show(files: Iterable[File], after_gap: bool = True) -> None:
    rows = [
        (
            ROLES[file.role],
            file.name,
            None if file.size is None else format_size(file.size),
            file.sha256 and file.sha256[:_SHORT],
            file.url or file.note,
        )
        for file in files
        if file.role in ROLES
    ]
    if rows and after_gap:
        print()
    if rows:
        terminal.table(("data", "lfn", "size", "sha-256", "url"), rows)
