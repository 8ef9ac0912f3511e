"""Reading files of history, and delivering their records to the ledger a batch at a time."""

import gzip
import os
import queue
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from jobledger.adapters.histories.history import Detected, Item, Options, Rejected
from jobledger.adapters.histories.reading import read
from jobledger.adapters.importer import files
from jobledger.adapters.importer.survey import Survey
from jobledger.domain import imports
from jobledger.domain.errors import BadInput
from jobledger.domain.imports import ImportFinished, ImportStarted
from jobledger.domain.job.records import Record
from jobledger.domain.periods import zone
from jobledger.domain.quantities import format_time
from jobledger.domain.site.decisions import check_name
from jobledger.domain.site.events import Dialect, Node
from jobledger.engine.imports.port import Delivery
from jobledger.engine.port import Port

_BATCH, _TURN = 2500, 50
_LONGEST_ID = 200
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile)


class ImportResult(Struct):
    records: int = 0
    events: int = 0
    #: Records that said nothing new.
    duplicates: int = 0
    #: Records that could not be read; in a folder or a list of files, whole files too.
    rejected: int = 0
    #: The id of each file's import, unless the ledger had read the same content before.
    imports: list[str] = []


class Importer:
    def __init__(
        self,
        port: Port,
        site: str,
        timezone: str | None,
        columns: Sequence[str] | None,
        dialect: Dialect | None,
        on_problem: Callable[[str], None] | None,
        on_progress: Callable[[int], None] | None,
    ) -> None:
        check_name(site)
        self._port, self._site, self._given_dialect = port, site, dialect
        self._on_problem = on_problem or (lambda _: None)
        self._on_progress = on_progress or (lambda _: None)
        known = next((each.dialect for each in port.sites() if each.name == site), None)
        self._options = Options(
            None if timezone is None else zone(timezone),
            tuple(columns) if columns else None,
            dialect or known,
        )
        self._result = ImportResult()
        standing = (each for each in port.imports.listing() if each.state == "finished")
        self._digests = {each.sha256 for each in standing if each.site == site}

    def run(self, paths: Sequence[str]) -> ImportResult:
        """If no file can be read, that is an error. Otherwise the rest go on without it."""
        found = files.expand(paths)
        for number, path in enumerate(found, 1):
            try:
                self._import(path)
            except BadInput as error:
                if number == len(found) and not self._result.records:
                    raise
                self._reject(str(error))
        return self._result

    def _import(self, path: str) -> None:
        name = "standard input" if path == files.STDIN else path
        id, result = imports.IMPORT_PREFIX + os.urandom(4).hex(), self._result
        records, rejected = result.records, result.rejected
        survey, repeats, nodes, dialect = Survey(), list[str](), list[str](), None
        with files.opened(path) as (file, counted, digest):
            try:
                history = read(name, file, self._options)
            except _DAMAGED as error:
                raise BadInput(f"{name}: the gzip file is damaged: {error}") from None
            stored_as = name if path == files.STDIN else os.path.abspath(path)
            shown = os.fsencode(stored_as).decode(errors="replace")
            source, reported = ImportStarted(self._site, shown, history.format), 0
            for items, is_last in _ahead(history.items, name):
                delivery = Delivery(id, source, [], [], self._given_dialect)
                self._sort(items, delivery, name, survey)
                nodes += [node.name for node in delivery.nodes]
                dialect = delivery.dialect or dialect
                if is_last:
                    counts = result.records - records, result.rejected - rejected
                    delivery.finished = ImportFinished(
                        *counts, survey.periods(), digest(), " ".join(filter(None, repeats)),
                        tuple(nodes), dialect,
                    )  # fmt: skip
                    delivery.is_repeat = digest() in self._digests
                stored = self._port.imports.deliver(delivery)
                repeats.append(stored.repeats)
                if stored.has_begun and id not in result.imports:
                    result.imports.append(id)
                result.events += stored.events
                result.duplicates += stored.duplicates
                before, reported = reported, counted.count
                self._on_progress(reported - before)
            self._digests.add(digest())

    def _sort(self, items: list[Item], delivery: Delivery, name: str, survey: Survey) -> None:
        """Put each item in its place in the delivery."""
        latest = self._port.now() + imports.CLOCK_SKEW
        for item in items:
            if type(item) is Record and item.facts:
                at = max([fact.occurred_at for fact in item.facts])
                if at > latest:
                    item = Rejected(
                        item.line, f"{format_time(at)} is in the future: check --timezone"
                    )
                elif not 0 < len(item.native_id) <= _LONGEST_ID or not item.native_id.isprintable():
                    item = Rejected(item.line, f"{item.native_id[:40]!r} is not a job id")
                else:
                    survey.note(item, at)
            if isinstance(item, Detected):
                delivery.dialect = delivery.dialect or item.dialect
                self._options = self._options._replace(dialect=delivery.dialect)
                continue
            self._result.records += 1
            if isinstance(item, Record):
                delivery.records.append(item)
            elif isinstance(item, Node):
                delivery.nodes.append(item)
            else:
                self._reject(f"{name}:{item.line}: {item.message}")

    def _reject(self, problem: str) -> None:
        self._result.rejected += 1
        self._on_problem(problem)


def _ahead(items: Iterator[Item], name: str) -> Iterator[tuple[list[Item], bool]]:
    """Batches, and whether each is the last. A thread reads the next while the server works.

    If reading fails, what was read before is given first.
    """
    ready: queue.Queue[tuple[list[Item], BaseException | None]] = queue.Queue(1)
    is_wanted = True

    def read_all() -> None:
        while is_wanted:
            batch: list[Item] = []
            try:
                for _ in range(_BATCH // _TURN):
                    batch.extend(islice(items, _TURN))
                    # Giving way often leaves most of the reading for when the server is busy.
                    time.sleep(1e-6)
            except BaseException as error:
                return ready.put((batch, error))
            ready.put((batch, None))
            if len(batch) < _BATCH:
                return

    threading.Thread(target=read_all, name="jobledger-reader", daemon=True).start()
    try:
        while True:
            batch, error = ready.get()
            if batch or error is None:
                yield batch, error is None and len(batch) < _BATCH
            if isinstance(error, _DAMAGED):
                raise BadInput(f"{name}: the gzip file is damaged or cut short: {error}")
            if error is not None:
                raise error
            if len(batch) < _BATCH:
                return
    finally:
        is_wanted = False
        if not ready.empty():
            ready.get()
