"""The part of the Python API that waits for jobs, and gives what they left."""

from typing import Any

from msgspec import json

from jobledger.adapters.client import waiting
from jobledger.adapters.client.connection import Connection, Id
from jobledger.adapters.client.views import AttemptInfo, JobInfo
from jobledger.domain.errors import Forbidden, NotFound, Refused
from jobledger.domain.event import PRESENT
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.state import SUCCEEDED
from jobledger.engine import messages as m

_STDERR_TAIL = 8192


class Collecting(Connection):
    def wait(self, *ids: Id, timeout: float | None = None) -> list[JobInfo]:
        """The jobs, once all have ended. Raises `TimeoutError` after `timeout` seconds."""
        with waiting.waiter(self.port) as waiter:
            return [JobInfo.of(job) for job in waiter.wait(list(map(self.resolve, ids)), timeout)]

    def attempts(self, id: Id) -> list[AttemptInfo]:
        return [
            AttemptInfo.of(each) for each in self.port.detail(self.resolve(id), PRESENT).attempts
        ]

    def logs(self, id: Id, *, stream: m.Stream = "stdout", attempt: int | None = None) -> bytes:
        """What an attempt has printed; by default, the latest."""
        return b"".join(
            waiting.read(self.port, self.resolve(id), self.attempt(id, attempt), stream)
        )

    def output(self, id: Id, name: str, *, attempt: int | None = None) -> bytes:
        """The content of one of the job's declared output files."""
        chosen = self.attempt(id, attempt)
        for file in chosen.outcome.files:
            if (file.role, file.name) == ("output", name) and file.digest:
                return b"".join(self.port.read_file(file.digest, 0, self.resolve(id)))
        chosen.require_output(self.resolve(id))
        raise NotFound(f"job {id} left no output {name!r}")

    def result(self, id: Id) -> Any:
        """What a function job returned."""
        attempt = self.attempt(id)
        if attempt.state != SUCCEEDED:
            said = self._last_words(id, attempt) if attempt.cause == "exit-code" else ""
            raise Refused(f"job {id} has no result: its latest attempt is {attempt.state}{said}")
        for file in attempt.outcome.files:
            if file.role == "result" and file.digest:
                return json.decode(b"".join(self.port.read_file(file.digest, 0, self.resolve(id))))
            if file.role == "result":
                attempt.require_output(self.resolve(id))
                raise NotFound(f"the result of job {id} is not kept: {file.note}")
        return json.decode(attempt.outcome.result)

    def _last_words(self, id: Id, attempt: Attempt) -> str:
        """The log has only an exception's type. Its text is at the end of stderr."""
        for file in attempt.outcome.files:
            if file.role == "stderr" and file.digest:
                start = max((file.size or 0) - _STDERR_TAIL, 0)
                tail = b"".join(self.port.read_file(file.digest, start, self.resolve(id)))
                lines = tail.decode(errors="replace").strip().splitlines()
                types = [line.partition(":")[0].rpartition(".")[2] for line in lines]
                raised = [n for n, name in enumerate(types) if name == attempt.message]
                return ": " + ("\n".join(lines[max(raised, default=-1) :]) or str(attempt.message))
        return f": {attempt.message}" if attempt.message else ""

    def attempt(self, id: Id, number: int | None = None) -> Attempt:
        detail = self.port.detail(self.resolve(id), PRESENT)
        if detail.is_veiled:
            raise Forbidden(f"job {id} is {detail.job.owner}'s, and so is its output")
        if detail.job.source:
            raise NotFound(
                f"job {id} is only observed: its output is where the scheduler of site "
                f"{detail.job.site} put it"
            )
        if detail.job.array_size:
            raise Refused(f"job {id} is an array: name one element, as in '{detail.job.id}[1]'")
        number = waiting.latest(detail.attempts) if number is None else number
        if number is None:
            raise NotFound(f"job {id} has not run: it is {detail.job.state}")
        if not 0 < number <= len(detail.attempts):
            raise NotFound(f"job {id} has no attempt {number}: it has had {len(detail.attempts)}")
        return detail.attempts[number - 1]
