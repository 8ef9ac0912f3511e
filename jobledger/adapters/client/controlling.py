"""The part of the Python API that submits jobs, and cancels, holds or reruns them."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Unpack

from jobledger.adapters.client import context, submitting
from jobledger.adapters.client.connection import Connection, Id
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.client.views import JobInfo, Receipt
from jobledger.domain.errors import BadInput
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import job_id
from jobledger.domain.job.spec import Array, Spec
from jobledger.engine import messages as m

if TYPE_CHECKING:
    from jobledger.adapters.client.jobspec import JobSpec

_SOME_ELEMENTS = re.compile(r"(\d{1,18})\[(\d+[-,][-,:\d]*)\]", re.ASCII)


class Controlling(Connection):
    def submit(self, spec: "JobSpec | Spec", *, key: str | None = None) -> JobInfo:
        """Store a job. One that fails sanity is stored too, and comes back `failed`.

        A repeat with the same `key` gives the same job, and is refused if the spec differs.
        """
        [[job]] = submitting.submit(self.port, (spec,), key, False, True)
        return JobInfo.of(job)

    def submit_many(
        self, specs: Iterable["JobSpec | Spec"], *, key: str | None = None
    ) -> list[Receipt]:
        """Store jobs, 5,000 to a transaction. A repeat with the same `key` stores only the rest."""
        chunks = submitting.submit(self.port, specs, key, False, True)
        return [Receipt(str(job.number), job.state, job.message) for jobs in chunks for job in jobs]

    def put_sandbox(self, *paths: str | os.PathLike[str], owner: str | None = None) -> str:
        """Store files once, and give the `SB:` name by which jobs can take them as input."""
        stored = submitting.put_files(self.port, owner, tuple(os.fspath(path) for path in paths))
        if stored.sandbox is None:
            raise BadInput("; ".join(stored.problems) or "name the files to store")
        return stored.sandbox

    def cancel(
        self, *ids: Id, reason: str | None = None, **filters: Unpack[Filters]
    ) -> list[m.Change]:
        """Cancel jobs by id or by filter. Each has a result, which says if it was refused."""
        return self._control("cancel", ids, reason, filters)

    def hold(
        self, *ids: Id, reason: str | None = None, **filters: Unpack[Filters]
    ) -> list[m.Change]:
        """Keep waiting jobs from starting."""
        return self._control("hold", ids, reason, filters)

    def release(
        self, *ids: Id, reason: str | None = None, **filters: Unpack[Filters]
    ) -> list[m.Change]:
        """Let held jobs start."""
        return self._control("release", ids, reason, filters)

    def rerun(
        self, *ids: Id, reason: str | None = None, **filters: Unpack[Filters]
    ) -> list[m.Change]:
        """Put failed or cancelled jobs back in the queue, with all their retries."""
        return self._control("rerun", ids, reason, filters)

    def _control(
        self, action: m.Action, ids: Sequence[Id], reason: str | None, filters: Filters
    ) -> list[m.Change]:
        wanted = self.filter(**filters)
        if wanted == JobFilter() and not ids:
            return []
        if wanted != JobFilter() and ids:
            raise BadInput("choose jobs by id or by filter, not both")
        environment = context.environment() if action == "rerun" else {}
        user, parsed = context.identity()[0], tuple(each for id in ids for each in self._named(id))
        return self.port.control(m.Control(action, user, parsed, wanted, reason, environment))

    def _named(self, id: Id) -> list[str]:
        if found := _SOME_ELEMENTS.fullmatch(str(id).strip()):
            return [job_id(int(found[1]), index) for index in Array.parse(found[2]).indices()]
        return [self.resolve(id)]
