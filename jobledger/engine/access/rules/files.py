"""Sandboxes and output are for their owner, and for the worker that holds the job."""

from collections.abc import Iterator
from typing import IO

from jobledger.domain.errors import Forbidden
from jobledger.domain.event import PRESENT
from jobledger.domain.job.ids import parse_id
from jobledger.engine import messages as m
from jobledger.engine.access import archives
from jobledger.engine.access.rules.bearer import Bearer


class FileRules(Bearer):
    def put_sandbox(self, owner: str | None, archive: IO[bytes]) -> str:
        self._own(owner or self._name, "that sandbox")
        archives.check(archive)
        return self._engine.put_sandbox(owner or self._name, archive)

    def sandboxes(self) -> list[m.Sandbox]:
        return [s for s in self._engine.sandboxes() if self._is_operator or s.owner == self._name]

    def read_file(self, digest: str, start: int = 0, job: str | None = None) -> Iterator[bytes]:
        if not self._is_operator:
            if job is None:
                raise Forbidden("name the job that the file belongs to")
            if digest not in self._readable(self._engine.detail(parse_id(job), PRESENT)):
                raise Forbidden(f"job {job} has no such file that this token may read")
        return self._engine.read_file(digest, start)

    def live_output(self, id: str, attempt: int, stream: m.Stream, start: int) -> Iterator[bytes]:
        job = self._job(id)
        if not self._holds(job):
            if self._role == "worker":
                raise Forbidden(f"this token's workers do not hold job {id}")
            self._own(job.owner, f"job {id}")
        return self._engine.live_output(job.id, attempt, stream, start)

    def _readable(self, detail: m.Detail) -> set[str | None]:
        job, script = detail.job, detail.spec and detail.spec.script
        inputs = {script.digest if script else None, *(job.sandboxes or ())}
        if self._role == "worker":
            return inputs if self._holds(job) else set()
        self._own(job.owner, f"job {job.id}")
        return inputs | {file.digest for each in detail.attempts for file in each.outcome.files}
