"""Putting submitted specs through the sanity chain, and making their first events."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain import sanity
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions
from jobledger.domain.job.events import Problem, SanityPassed, Submitted
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Job, begin, evolve
from jobledger.domain.site.pilots import needs_scheduler
from jobledger.engine.messages import LocalFiles, Submission
from jobledger.engine.world import LedgerWorld
from jobledger.projections import settings
from jobledger.store import blobs, log
from jobledger.store.database import Database

_NO_FILES = LocalFiles()


class Checked(Struct, frozen=True, gc=False):
    submitted: Submitted
    passed: SanityPassed
    problems: Sequence[Problem]
    sandboxes: tuple[str, ...]


class Admission:
    """The checks under one version of the policy."""

    def __init__(self, database: Database, checks: Mapping[str, sanity.Check]) -> None:
        self._database = database
        self._policy, limits, self.policy_version = settings.rules(database)
        self.limits_queue = any(each.rule.kind == "max_queued" for each in limits)
        off = self._policy.checks_off
        self._chain = {name: check for name, check in checks.items() if name not in off}
        self._is_stock = self._chain.items() <= sanity.CHECKS.items()

    def looks_up_nothing(self, specs: Sequence[Spec]) -> bool:
        """Whether checking these is only computing, and so may overlap with writing."""
        if not self._is_stock or self._policy.default_site:
            return False
        return not any(spec.script or sanity.asks_the_world(spec) for spec in specs)

    def check(self, submission: Submission, context: str) -> Iterator[Checked]:
        policy, chain, key = self._policy, self._chain, submission.key
        world = LedgerWorld(self._database)
        user, users_group = submission.context.user, submission.context.group
        for index, spec in enumerate(submission.specs):
            if policy.default_site and not spec.sites:
                spec = replace(spec, sites=(policy.default_site,))
            # A script can hold a secret, so its text is a blob and not part of the log.
            if spec.script is not None and spec.script.digest is None and not submission.dry_run:
                digest, _ = blobs.put(self._database, io.BytesIO(spec.script.text.encode()))
                spec = replace(spec, script=replace(spec.script, text="", digest=digest))
            owner = user if spec.owner is None else sanity.resolve_owner(spec.owner, policy)
            group = users_group if spec.group is None else spec.group
            files = submission.files.get(index, _NO_FILES)
            candidate = sanity.Candidate(spec, owner, group, files.problems, policy, world)
            passed, problems = sanity.run(chain, candidate)
            place = None if key is None else submission.key_index + index
            assigned = _sandboxes(spec, files) if spec.input_sandbox else ()
            yield Checked(
                Submitted(
                    spec, owner, group, context, key, place, needs_scheduler=needs_scheduler(spec)
                ),
                passed,
                problems,
                assigned,
            )


def first_events(
    checked: Iterable[Checked], caused_by: str, now: int
) -> tuple[log.Batch, list[Job]]:
    """The events of jobs -1, -2, ..., and their states. The append gives them their numbers."""
    batch, rows = log.Batch(), []
    for number, each in enumerate(checked, 1):
        stream = f"{STREAM_PREFIX}-{number}"
        fact = Fact(now, each.submitted, None, caused_by)
        job = begin(0, WHOLE, fact)
        batch.add(stream, 1, fact)
        for fact in decisions.admit(each.passed, each.problems, each.sandboxes, now):
            fact.caused_by = caused_by
            job = evolve(job, fact)
            batch.add(stream, job.version, fact)
        rows.append(job)
    return batch, rows


def _sandboxes(spec: Spec, files: LocalFiles) -> tuple[str, ...]:
    stored = [name for name in spec.input_sandbox if name.startswith(sanity.SANDBOX_PREFIX)]
    return tuple(dict.fromkeys([*stored, files.sandbox] if files.sandbox else stored))
