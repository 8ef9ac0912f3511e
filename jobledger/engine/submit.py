"""Submitting: check each job, then store it and what the checks found."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec import json
from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Fact
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FAILED, Job
from jobledger.domain.ledger import CONTEXT_PREFIX, Context, inherited
from jobledger.domain.policy.events import POLICY_STREAM
from jobledger.domain.sanity import Check
from jobledger.engine import consequences, entry, keys, upkeep
from jobledger.engine.admission import Admission, Checked, first_events
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.messages import CHUNK, Submission
from jobledger.projections import jobs, listing
from jobledger.store import environments, locks, log, sandboxes
from jobledger.store.database import Conflict, Database

#: Jobs in one statement. Python prepares the next slice while the server writes this one, so
#: slices start small, to get the server going, and then double.
_FIRST_SLICE, _LARGEST_SLICE = 64, 512


class Submitter:
    """Keeps the policy between calls, so that a plain submit is one round trip."""

    def __init__(self, database: Database, checks: Mapping[str, Check]) -> None:
        self._database = database
        self._checks = checks
        self._context: tuple[Context, str] | None = None
        self._admission = Admission(database, checks)

    def submit(self, submission: Submission) -> list[Job]:
        if len(submission.specs) > CHUNK:
            raise BadInput(f"one request may submit {CHUNK} jobs at most")
        keys.check(submission.key)
        if submission.dry_run:
            admission = Admission(self._database, self._checks)
            checked = list(admission.check(submission, ""))
            if admission.limits_queue:
                _hold_to_limits(self._database, checked, self._database.now())
            return first_events(checked, "", self._database.now())[1]
        while True:
            try:
                return self._store(submission)
            except Conflict as conflict:
                stale, self._admission = self._admission, Admission(self._database, self._checks)
                if stale.policy_version == self._admission.policy_version:
                    raise Refused(
                        f"the jobs table disagrees with the log ({conflict}): "
                        "run `jobledger replay --rebuild`"
                    ) from None

    def vet(self, submission: Submission, context: str) -> Iterator[Checked]:
        """What the checks find in each job."""
        return Admission(self._database, self._checks).check(submission, context)

    def submit_for(
        self,
        changes: Changes,
        submission: Submission,
        context: str,
        marks: Sequence[Mapping[str, Any]],
    ) -> list[Job]:
        """In the caller's transaction, store as many as the limits on the queue let in.

        `marks` say which trial or step each job is for.
        """
        if log.stream_version(self._database, POLICY_STREAM) != self._admission.policy_version:
            self._admission = Admission(self._database, self._checks)
        checked = [
            replace(each, submitted=replace(each.submitted, **mark))
            for each, mark in zip(self._admission.check(submission, context), marks, strict=True)
        ]
        while len(checked) > 1 and self._admission.limits_queue:
            with suppress(Refused):
                _hold_to_limits(self._database, checked, changes.now)
                break
            checked = checked[: len(checked) // 2]
        return self._enter(changes, checked, submission)

    def _store(self, submission: Submission) -> list[Job]:
        database, admission = self._database, self._admission
        context, caused_by = self.record_context(submission.context), command_id("submit")
        is_plain = submission.key is None and not admission.limits_queue
        if is_plain and not any(map(_involves_others, submission.specs)):
            return locks.patiently(database, lambda: self._append(submission, context, caused_by))
        checked = list(admission.check(submission, context))
        stored, unsettled = decide(
            database, caused_by, lambda changes: self._decide(changes, checked, submission)
        )
        if unsettled or any(job.array_size for job in stored):
            upkeep.finish(database)
            latest = {job.number: job for job in jobs.load(database, (job.id for job in stored))}
            return [latest[job.number] for job in stored]
        return stored

    def record_context(self, context: Context) -> str:
        if self._context is None or self._context[0] != context:
            database = self._database
            batch = log.Batch()
            fact = Fact(database.now(), context, caused_by=command_id("submit"))
            try:
                digest = hashlib.sha256(json.encode(context, order="sorted")).hexdigest()[:20]
            except UnicodeEncodeError as error:
                raise BadInput(
                    f"{error.object!r}, in this directory's name or environment, is not valid "
                    "UTF-8, and the log stores only that: submit from somewhere else"
                ) from None
            if not log.stream_version(database, CONTEXT_PREFIX + digest):
                batch.add(CONTEXT_PREFIX + digest, 1, fact)
                with suppress(Conflict):
                    locks.patiently(database, lambda: log.append(database, batch))
            self._context = context, digest
        return self._context[1]

    def _append(self, submission: Submission, context: str, caused_by: str) -> list[Job]:
        checked: Iterable[Checked] = self._admission.check(submission, context)
        if len(submission.specs) <= _FIRST_SLICE:
            return self._append_slices(checked, caused_by)
        if not self._admission.looks_up_nothing(submission.specs):
            checked = list(checked)
        with self._database.transaction():
            return self._append_slices(checked, caused_by)

    def _append_slices(self, checked: Iterable[Checked], caused_by: str) -> list[Job]:
        database, now, source = self._database, self._database.now(), iter(checked)
        stored: list[Job] = []
        sent: list[Job] = []
        size = _FIRST_SLICE
        while chosen := list(islice(source, size)):
            batch, rows = first_events(chosen, caused_by, now)
            events = batch.parameters(self._admission.policy_version, wake=True)
            new_rows = jobs.new_rows(rows)
            last_job = log.receive(database).last_job if sent else 0
            jobs.send_new(database, events, new_rows)
            stored += _numbered(sent, last_job)
            sent, size = rows, min(2 * size, _LARGEST_SLICE)
        return stored + _numbered(sent, log.receive(database).last_job) if sent else stored

    def _decide(
        self, changes: Changes, checked: list[Checked], submission: Submission
    ) -> tuple[list[Job], bool]:
        """Store jobs whose fate depends on others, or on what was stored under their key."""
        earlier = _under_key(changes, checked, submission)
        new = [each for each, job in zip(checked, earlier, strict=True) if job is None]
        stored = self._enter(changes, new, submission)
        unsettled = consequences.settle(changes)
        fresh = (changes.jobs[job.id] for job in stored)
        return [job or next(fresh) for job in earlier], unsettled

    def _enter(self, changes: Changes, new: list[Checked], submission: Submission) -> list[Job]:
        if self._admission.limits_queue:
            _hold_to_limits(changes.database, new, changes.now)
        sandboxes.mark_assigned(
            changes.database,
            {(str(c.submitted.owner), name) for c in new if not c.problems for name in c.sandboxes},
        )
        stored = changes.know(self._append_slices(new, changes.caused_by))
        for job, each in zip(stored, new, strict=True):
            spec = entry.spec_of(each.submitted)
            if job.state is FAILED:
                continue
            if spec.inherit_env:
                variables = inherited(spec.inherit_env, submission.environment)
                environments.put(changes.database, job.number, variables)
            if spec.array is None:
                entry.enter(changes, job, spec, entry.others(changes, job, spec))
        return stored


def _involves_others(spec: Spec) -> bool:
    return bool(
        spec.after or spec.array or spec.hold or spec.singleton
        or spec.inherit_env or spec.input_sandbox
    )  # fmt: skip


def _hold_to_limits(database: Database, checked: Iterable[Checked], now: int) -> None:
    from jobledger.engine.scheduling.limits import Gate

    entering = [job for job in first_events(checked, "", now)[1] if job.state is not FAILED]
    gate = Gate(database, entering)
    for job in entering:
        gate.admit(job)


def _numbered(rows: list[Job], last_job: int) -> list[Job]:
    return [replace(job, number=number) for number, job in enumerate(rows, last_job + 1)]


def _under_key(
    changes: Changes, checked: list[Checked], submission: Submission
) -> list[Job | None]:
    """For each job, the one that its owner already stored under the same key, if any."""
    if submission.key is None:
        return [None] * len(checked)
    first = submission.key_index
    found = listing.by_key(changes.database, submission.key, first, first + len(checked) - 1)
    by_place = {(job.owner, job.key_index): job for job in found}
    originals = entry.submissions(changes.database, (job.number for job in found))
    earlier = []
    for each, given in zip(checked, submission.specs, strict=True):
        job = by_place.get((str(each.submitted.owner), each.submitted.key_index))
        if job is not None and (
            not _is_same(entry.spec_of(originals[job.number]), entry.spec_of(each.submitted), given)
            or (job.sandboxes or ()) != (() if each.problems else each.sandboxes)
        ):
            raise keys.taken(submission.key, f"job {job.id}", "spec")
        earlier.append(job)
    return earlier


def _is_same(stored: Spec, checked: Spec, given: Spec) -> bool:
    """A site that came from the policy is no part of what the submitter asked for."""
    return stored == (checked if given.sites else replace(checked, sites=stored.sites))
