"""Folding a log that may be damaged: what cannot be read or folded is a finding."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from jobledger.domain.errors import JobledgerError
from jobledger.domain.event import PRESENT, Recorded
from jobledger.domain.job import events
from jobledger.engine.messages import CHUNK
from jobledger.engine.proof.messages import MOST_FINDINGS, Finding
from jobledger.engine.replay import Fold, Folded
from jobledger.store import codec, verbatim
from jobledger.store.database import Database

#: What a fold can raise on events that no decision would have made.
UNFOLDABLE = (AssertionError, AttributeError, LookupError, TypeError, ValueError, RecursionError)

_DIGEST = re.compile("(SB:)?[0-9a-f]{64}")
_WITH_OUTCOME = {kind.TYPE for kind in vars(events).values() if hasattr(kind, "outcome")}
_NAMING_FILES = _WITH_OUTCOME | {events.Submitted.TYPE, events.SandboxAssigned.TYPE}
#: After one of these, the files that the stream's earlier events of those types name may be gone.
_REMOVING = {
    events.OutputRemoved.TYPE: _WITH_OUTCOME,
    events.SandboxesRemoved.TYPE: {events.SandboxAssigned.TYPE},
}


class Streams:
    """The database must be in a transaction."""

    def __init__(self, database: Database) -> None:
        self.findings: list[Finding] = []
        self._database = database
        self._current: list[Recorded] = []
        #: Files yet to be looked for, each with the position of an event that names it.
        self._named: dict[str, int] = {}
        self.fold = Fold(self._sound_streams(), PRESENT)

    def folded(self) -> Iterator[list[Folded]]:
        """The jobs of the streams that are sound, in chunks."""
        jobs = self._fold()
        while chunk := list(islice(jobs, CHUNK)):
            self._look_for_files()
            yield chunk

    def _fold(self) -> Iterator[Folded]:
        while True:
            try:
                yield from self.fold
                return
            except UNFOLDABLE:
                if not self._current:
                    raise
                first, self._current = self._current[0], []
                self._note(f"{first.stream}, which begins here, cannot be folded", first.position)

    def _sound_streams(self) -> Iterator[list[Recorded]]:
        decode = codec.decode
        for name, rows in groupby(verbatim.by_stream(self._database), itemgetter(1)):
            self._current, stream, before = [], [], 0
            naming: list[Recorded] = []
            for version, row in enumerate(rows, 1):
                position = row[0]
                if row[2] != version:
                    self._note(f"{name} has version {row[2]} where {version} is due", position)
                    break
                if position < before:
                    self._note(
                        f"version {version} of {name} is before the one it follows", position
                    )
                    break
                try:
                    event = decode(*row)
                except (JobledgerError, ValueError, LookupError, RecursionError) as error:
                    self._note(f"the event cannot be read: {error}", position)
                    break
                if row[3] in _NAMING_FILES:
                    naming.append(event)
                elif ended := _REMOVING.get(row[3]):
                    naming = [each for each in naming if each.type not in ended]
                stream.append(event)
                before = position
            else:
                for event in naming:
                    for digest in _digests(event.fact.data):
                        self._named.setdefault(digest, event.position)
                self._current = stream
                yield stream

    def _look_for_files(self) -> None:
        # An anonymised ledger has aliases in their place.
        digests = list(filter(_DIGEST.fullmatch, self._named))
        for digest in verbatim.missing_blobs(self._database, digests) if digests else ():
            said = f"the file {digest}, named at position {self._named[digest]}, is missing"
            self._keep(Finding("files", said))
        self._named.clear()

    def _note(self, message: str, position: int) -> None:
        self._keep(Finding("streams", message, position))

    def _keep(self, finding: Finding) -> None:
        self.findings.append(finding)
        self.findings.sort(key=lambda each: (each.position is None, each.position))
        del self.findings[MOST_FINDINGS:]


def _digests(event: Any) -> Sequence[str]:
    if type(event) is events.Submitted:
        script = event.spec and event.spec.script
        return (script.digest,) if script and script.digest else ()
    if type(event) is events.SandboxAssigned:
        return event.sandboxes
    files = event.outcome.files
    return [file.digest for file in files if file.digest] if files else ()
