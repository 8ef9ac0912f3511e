"""One pass of the retention policy, in steps that are each whole, so that it may stop anywhere.

First events end the uses of files that have had their time. Then files with no use are deleted.
Both are looked for with no lock, and looked at again under one.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from jobledger.domain import retention
from jobledger.domain.event import Fact
from jobledger.domain.experiment.events import ExperimentSandboxesRemoved
from jobledger.domain.job.events import OutputRemoved, SandboxesRemoved
from jobledger.domain.job.ids import WHOLE, job_id
from jobledger.domain.job.state import SUCCEEDED
from jobledger.domain.pipeline.events import PipelineSandboxesRemoved
from jobledger.domain.quantities import SECOND
from jobledger.domain.retention import OUTPUT, RERUNS, SANDBOXES, Term
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.experiments import trials
from jobledger.engine.pipelines import stages
from jobledger.engine.retention import uploads
from jobledger.engine.retention.port import Cleaned
from jobledger.projections import expiry, file_uses, removals
from jobledger.projections.expiry import File, Key
from jobledger.store import blobs, unused_files
from jobledger.store.database import Database

T = TypeVar("T")

#: The most jobs or files, and about the most bytes, that go under the decision lock at a time.
PAGE, _MOST_BYTES = 500, 16 << 20
_MOST_NAMED = 10
#: By kind of use: the settings that can end it, and its tally.
_KINDS = {
    "pipeline": ({RERUNS}, "pipeline_sandboxes"),
    "experiment": ({RERUNS}, "experiment_sandboxes"),
    "sandbox": ({SANDBOXES, RERUNS}, "job_sandboxes"),
    "output": ({OUTPUT}, "job_output"),
}


class PolicyMovedError(Exception):
    """The terms that a pass began under no longer hold."""


class Cleaning:
    def __init__(self, database: Database, terms: dict[str, Term], dry_run: bool) -> None:
        self._database, self._terms, self._is_dry = database, terms, dry_run
        self._caused_by, now = command_id("clean"), database.now()
        self._cuts = dict.fromkeys(retention.SETTINGS, 0)
        self._cuts |= {name: now - round(term.keep * SECOND) for name, term in terms.items()}
        self._awaited = uploads.awaited(database, now)
        self.result = Cleaned(dry_run, list(terms.values()))

    def steps(self) -> Iterator[None]:
        """No transaction is open when it yields."""
        yield from self._follow()
        file_uses.note_live_output(self._database)
        for kind in expiry.KINDS:
            if not _KINDS[kind][0].isdisjoint(self._terms):
                yield from self._end_uses(kind)
        after = ""
        while names := expiry.digests(self._database, after, PAGE):
            yield from self._follow()
            self._sweep(names)
            after = names[-1]
            yield

    def _follow(self) -> Iterator[None]:
        while file_uses.advance(self._database):
            yield

    def _when_followed(self, work: Callable[[Changes], T]) -> T:
        """Work under the decision lock, with every use known. Catching up never holds the lock."""

        def use_case(changes: Changes) -> T | None:
            return None if file_uses.advance(self._database, wait=False) else work(changes)

        while True:
            for _ in self._follow():
                pass
            if (result := decide(self._database, self._caused_by, use_case)) is not None:
                return result

    def _end_uses(self, kind: str) -> Iterator[None]:
        database, after = self._database, (0, WHOLE)
        tally = getattr(self.result, _KINDS[kind][1])
        while keys := expiry.users(database, kind, after, PAGE):
            after, size = keys[-1], 0
            if (keys := expiry.due(database, kind, keys, self._cuts)) and not self._is_dry:
                keys, size = self._when_followed(partial(self._record, kind, keys))
            elif keys and kind == "output":
                size = expiry.live_output(database, keys, delete=False)
            self.result.freed_bytes += size
            tally.count += len(keys)
            tally.first += [job_id(*key) for key in keys[: _MOST_NAMED - len(tally.first)]]
            yield

    def _record(self, kind: str, keys: list[Key], changes: Changes) -> tuple[list[Key], int]:
        """Gives those that are still due, and the bytes that this frees at once."""
        database, now = self._database, changes.now
        if removals.terms(database) != self._terms:
            raise PolicyMovedError
        keys = expiry.due(database, kind, keys, self._cuts)
        # The reason is in the policy's event, and need not be in a million more.
        terms = {name: replace(term, reason=None) for name, term in self._terms.items()}
        ids = [job_id(*key) for key in keys]
        changes.load(ids if kind in ("output", "sandbox") else ())
        for id in ids:
            if kind == "pipeline":
                removed = PipelineSandboxesRemoved(terms[RERUNS])
                stages.record_run(changes, stages.run(changes, int(id)), removed)
            elif kind == "experiment":
                fact = Fact(now, ExperimentSandboxesRemoved(terms[RERUNS]))
                trials.record_experiment(changes, trials.experiment(changes, int(id)), [fact])
            elif kind == "sandbox":
                term = terms[SANDBOXES if changes.jobs[id].state is SUCCEEDED else RERUNS]
                changes.record(changes.jobs[id], [Fact(now, SandboxesRemoved(term))])
            else:
                changes.record(changes.jobs[id], [Fact(now, OutputRemoved(terms[OUTPUT]))])
        return keys, expiry.live_output(database, keys, delete=True) if kind == "output" else 0

    def _sweep(self, names: Sequence[str]) -> None:
        found = expiry.files(self._database, names, self._cuts, self._awaited, self._is_dry)
        result = self.result
        free = [file for file in found if file.is_unused and not file.is_recent]
        gone = set(free if self._is_dry else self._delete_all(free)) if self._terms else ()
        for file in found:
            if file in gone:
                result.freed_files += 1
                result.freed_bytes += file.size
            elif file.is_unused:
                result.pending_files += 1
                result.pending_bytes += file.size
            else:
                result.kept_files += 1
                result.kept_bytes += file.size

    def _delete_all(self, files: list[File]) -> Iterator[File]:
        """A small file is stored with its report, unstamped, so only the decision lock keeps it.

        A large one is always stamped, and may take long to delete, so it goes without that lock.
        """
        batches: list[list[File]] = []
        room = 0
        for file in files:
            if file.size > blobs.CHUNK:
                with self._database.transaction():
                    # If it is far behind, the file is left for the next pass.
                    gone = [] if file_uses.advance(self._database) else self._delete([file])
                yield from gone
                continue
            if room < file.size or not batches:
                batches.append([])
                room = _MOST_BYTES
            batches[-1].append(file)
            room -= file.size
        for batch in batches:
            yield from self._when_followed(partial(self._delete, batch))

    def _delete(self, files: list[File], _: Changes | None = None) -> list[File]:
        database = self._database
        seized = unused_files.seize(database, [file.digest for file in files])
        found = expiry.files(database, seized, self._cuts, self._awaited, supposing=False)
        gone = [file for file in found if file.is_unused and not file.is_recent]
        unused_files.delete(database, [file.digest for file in gone])
        return gone
