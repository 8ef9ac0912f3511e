"""Submitting: check each job, then store it and what the checks found."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from jobledger.domain import sanity
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions
from jobledger.domain.job.events import Problem, SanityPassed, Submitted
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FAILED, Job, begin, evolve
from jobledger.domain.ledger import CONTEXT_PREFIX, Context, inherited
from jobledger.domain.policy.state import Policy
from jobledger.engine import consequences, entry, upkeep
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.messages import CHUNK, LocalFiles, Submission
from jobledger.engine.world import LedgerWorld
from jobledger.projections import jobs, listing, settings
from jobledger.store import blobs, environments, locks, log, sandboxes
from jobledger.store.database import Conflict, Database

#: Jobs in one statement. Python prepares the next while the server writes it.
_SLICE = 250
_MAX_KEY = 500
_NO_FILES = LocalFiles()


class _Checked(NamedTuple):
    submitted: Submitted
    passed: SanityPassed
    problems: Sequence[Problem]
    sandboxes: tuple[str, ...]


class Submitter:
    """Keeps the policy between calls, so that a plain submit is one round trip."""

    def __init__(self, database: Database, checks: Mapping[str, sanity.Check]) -> None:
        self._database = database
        self._checks = checks
        self._context: tuple[Context, str] | None = None
        self._read_policy()

    def _read_policy(self) -> None:
        self._policy, self._policy_version = settings.policy(self._database)
        off = self._policy.checks_off
        self._chain = {name: check for name, check in self._checks.items() if name not in off}

    def submit(self, submission: Submission) -> list[Job]:
        if len(submission.specs) > CHUNK:
            raise BadInput(f"one request may submit {CHUNK} jobs at most")
        if submission.key is not None and not 0 < len(submission.key) <= _MAX_KEY:
            raise BadInput(f"a key must have from 1 to {_MAX_KEY} characters")
        if submission.dry_run:
            self._read_policy()
            return _prepare(self._check(submission, ""), "", self._database.now())[1]
        while True:
            try:
                return self._store(submission)
            except Conflict as conflict:
                version = self._policy_version
                self._read_policy()
                if version == self._policy_version:
                    raise Refused(
                        f"the jobs table disagrees with the log ({conflict}): "
                        "run `jobledger replay --rebuild`"
                    ) from None

    def _store(self, submission: Submission) -> list[Job]:
        database = self._database
        checked = self._check(submission, self._record_context(submission.context))
        caused_by = command_id("submit")
        if submission.key is None and not any(map(_involves_others, submission.specs)):
            return locks.patiently(database, lambda: self._append(checked, caused_by))
        stored, unsettled = decide(
            database, caused_by, lambda changes: self._decide(changes, checked, submission)
        )
        if unsettled or any(job.array_size for job in stored):
            upkeep.finish(database)
            latest = {job.number: job for job in jobs.load(database, (job.id for job in stored))}
            return [latest[job.number] for job in stored]
        return stored

    def _check(self, submission: Submission, context: str) -> list[_Checked]:
        policy, chain, key = self._policy, self._chain, submission.key
        world = LedgerWorld(self._database)
        user, users_group = submission.context.user, submission.context.group
        checked = []
        for index, spec in enumerate(submission.specs):
            if spec.script is not None or (policy.default_site and not spec.sites):
                spec = self._completed(spec, submission.dry_run)
            owner = user if spec.owner is None else sanity.resolve_owner(spec.owner, policy)
            group = users_group if spec.group is None else spec.group
            files, assigned = _NO_FILES, ()
            if spec.input_sandbox:
                files = submission.files.get(index, _NO_FILES)
                assigned = _sandboxes(spec, files)  # type: ignore[assignment]
            candidate = sanity.Candidate(spec, owner, group, files.problems, policy, world)
            place = None if key is None else submission.key_index + index
            submitted = Submitted(spec, owner, group, context, key, place)
            checked.append(_Checked(submitted, *sanity.run(chain, candidate), assigned))
        return checked

    def _completed(self, spec: Spec, dry_run: bool) -> Spec:
        policy: Policy = self._policy
        if policy.default_site and not spec.sites:
            spec = replace(spec, sites=(policy.default_site,))
        # A script can hold a secret, so its text is a blob and not part of the log.
        if spec.script is not None and spec.script.digest is None and not dry_run:
            digest, _ = blobs.put(self._database, io.BytesIO(spec.script.text.encode()))
            spec = replace(spec, script=replace(spec.script, text="", digest=digest))
        return spec

    def _record_context(self, context: Context) -> str:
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

    def _append(self, checked: Sequence[_Checked], caused_by: str) -> list[Job]:
        if len(checked) <= _SLICE:
            return self._append_slices(checked, caused_by)
        with self._database.transaction():
            return self._append_slices(checked, caused_by)

    def _append_slices(self, checked: Sequence[_Checked], caused_by: str) -> list[Job]:
        database, now = self._database, self._database.now()
        stored: list[Job] = []
        sent: list[Job] = []
        for start in range(0, len(checked), _SLICE):
            batch, rows = _prepare(checked[start : start + _SLICE], caused_by, now)
            parameters = batch.parameters(self._policy_version, wake=True), jobs.new_rows(rows)
            last_job = log.receive(database).last_job if sent else 0
            jobs.send_new(database, *parameters)
            stored += _numbered(sent, last_job)
            sent = rows
        return stored + _numbered(sent, log.receive(database).last_job) if sent else stored

    def _decide(
        self, changes: Changes, checked: list[_Checked], submission: Submission
    ) -> tuple[list[Job], bool]:
        """Store jobs whose fate depends on others, or on what was stored under their key."""
        earlier = _under_key(changes, checked, submission)
        new = [each for each, job in zip(checked, earlier, strict=True) if job is None]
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
        unsettled = consequences.settle(changes)
        fresh = (changes.jobs[job.id] for job in stored)
        return [job or next(fresh) for job in earlier], unsettled


def _involves_others(spec: Spec) -> bool:
    return bool(
        spec.after or spec.array or spec.hold or spec.singleton
        or spec.inherit_env or spec.input_sandbox
    )  # fmt: skip


def _sandboxes(spec: Spec, files: LocalFiles) -> tuple[str, ...]:
    stored = [name for name in spec.input_sandbox if name.startswith(sanity.SANDBOX_PREFIX)]
    return tuple(dict.fromkeys([*stored, files.sandbox] if files.sandbox else stored))


def _prepare(checked: Sequence[_Checked], caused_by: str, now: int) -> tuple[log.Batch, list[Job]]:
    """Events and rows for jobs numbered -1, -2, ..., which the append gives their numbers."""
    batch, rows = log.Batch(), []
    for number, (submitted, passed, problems, assigned) in enumerate(checked, 1):
        stream = f"{STREAM_PREFIX}-{number}"
        fact = Fact(now, submitted, None, caused_by)
        job = begin(0, WHOLE, fact)
        batch.add(stream, 1, fact)
        for fact in decisions.admit(passed, problems, assigned, now):
            fact.caused_by = caused_by
            job = evolve(job, fact)
            batch.add(stream, job.version, fact)
        rows.append(job)
    return batch, rows


def _numbered(rows: list[Job], last_job: int) -> list[Job]:
    return [replace(job, number=number) for number, job in enumerate(rows, last_job + 1)]


def _under_key(
    changes: Changes, checked: list[_Checked], submission: Submission
) -> list[Job | None]:
    """For each job, the one that its owner already stored under the same key, if any."""
    if submission.key is None:
        return [None] * len(checked)
    first = submission.key_index
    found = listing.by_key(changes.database, submission.key, first, first + len(checked) - 1)
    by_place = {(job.owner, job.key_index): job for job in found}
    originals = entry.submissions(changes.database, (job.number for job in found))
    earlier = []
    for each in checked:
        job = by_place.get((str(each.submitted.owner), each.submitted.key_index))
        if job is not None and (
            originals[job.number].spec != each.submitted.spec
            or (job.sandboxes or ()) != (() if each.problems else each.sandboxes)
        ):
            raise Refused(
                f"the key {submission.key!r} belongs to job {job.id}, whose spec or input files "
                "differ from these: use another key"
            )
        earlier.append(job)
    return earlier
