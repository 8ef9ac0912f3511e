"""The Python API. `docs/python.md` shows it in use."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from msgspec import json

from jobledger.adapters.client import context, submitting, waiting
from jobledger.adapters.client.asking import Asking
from jobledger.adapters.client.cleaning import Cleaning
from jobledger.adapters.client.connection import Id
from jobledger.adapters.client.experimenting import Experimenting
from jobledger.adapters.client.feeding import Feeding
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.client.granting import Granting
from jobledger.adapters.client.importing import Importing
from jobledger.adapters.client.limiting import Limiting
from jobledger.adapters.client.pipelining import Pipelining
from jobledger.adapters.client.proving import Proving
from jobledger.adapters.client.siting import Siting
from jobledger.adapters.client.supposing import Supposing
from jobledger.adapters.client.views import AttemptInfo, JobInfo, Receipt
from jobledger.domain.errors import BadInput, Forbidden, NotFound, Refused
from jobledger.domain.event import PRESENT
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import SUCCEEDED
from jobledger.domain.quantities import parse_size
from jobledger.engine import messages as m

if TYPE_CHECKING:
    from jobledger.adapters.checking.finding import Finding
    from jobledger.adapters.client.jobspec import JobSpec
    from jobledger.adapters.worker.worker import Worker
    from jobledger.domain.policy.state import Policy

_STDERR_TAIL = 8192


class Client(
    Asking,
    Cleaning,
    Granting,
    Experimenting,
    Feeding,
    Importing,
    Limiting,
    Pipelining,
    Proving,
    Siting,
    Supposing,
):
    """One connection to a ledger. Use it from one thread at a time."""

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
        user, parsed = context.identity()[0], tuple(map(self.resolve, ids))
        return self.port.control(m.Control(action, user, parsed, wanted, reason, environment))

    def worker(
        self,
        *,
        site: str = "local",
        slots: int | None = None,
        memory: str | None = None,
        gpus: int | None = None,
        only: Iterable[Id] | None = None,
        grace: float = 20.0,
        node: str | None = None,
        experiment: Id | None = None,
        pipeline: Id | None = None,
        pilot: float | None = None,
        idle: float = 60.0,
    ) -> "Worker":
        """A worker that offers `slots` CPUs; by default, all that this machine has.

        With `pilot`, it is inside a scheduler's job that has that many seconds, and runs the
        site's jobs here until then, or until it has been `idle` for so long.
        """
        from jobledger.adapters.worker.pilot import allocation, tenure
        from jobledger.adapters.worker.worker import Worker, offer

        found = next((each for each in self.port.sites() if each.name == site), None)
        size = None if memory is None else parse_size(memory)
        if pilot is not None:
            given_cpus, given_size = allocation()
            slots, size, found = slots or given_cpus, size or given_size, None
        capacity = offer(slots, size, gpus, found)
        numbers = (
            None if only is None else tuple(int(parse_id(id).partition("[")[0]) for id in only)
        )
        user = context.identity()[0]
        experiment = None if experiment is None else int(self.experiment(experiment).id)
        pipeline = None if pipeline is None else int(self.pipeline(pipeline).id)
        return Worker(
            self.port.another(),
            self._home,
            user,
            site,
            capacity,
            numbers,
            grace,
            node,
            experiment,
            pipeline,
            access=self._access,
            tenure=None if pilot is None else tenure(pilot, idle),
        )

    def work(
        self, *, until_idle: bool = False, site: str = "local", slots: int | None = None
    ) -> None:
        """Run jobs here, until stopped or until there is nothing more to do."""
        self.worker(site=site, slots=slots).run(until_idle)

    def check_site(
        self,
        name: str,
        *,
        timeout: float = 300,
        on_finding: "Callable[[Finding], None] | None" = None,
    ) -> "list[Finding]":
        """Try a site with a tiny job. Each step is `ok`, a `warning`, a `fault` or `skipped`."""
        from jobledger.adapters.checking.check import check

        # In a database that is still empty, this makes the ledger and its site `local`.
        self.port.tidy()
        found = []
        for finding in check(self, self.site(name), self._access, timeout):
            found.append(finding)
            if on_finding is not None:
                on_finding(finding)
        return found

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
        if detail.job.array_size:
            raise Refused(f"job {id} is an array: name one element, as in '{detail.job.id}[1]'")
        number = waiting.latest(detail.attempts) if number is None else number
        if number is None:
            raise NotFound(f"job {id} has not run: it is {detail.job.state}")
        if not 0 < number <= len(detail.attempts):
            raise NotFound(f"job {id} has no attempt {number}: it has had {len(detail.attempts)}")
        return detail.attempts[number - 1]

    def policy(self) -> "Policy":
        return self.port.policy()

    def set_policy(self, *, reason: str | None = None, **settings: Any) -> "Policy":
        """Sizes are bytes, and durations are seconds."""
        return self.port.set_policy(settings, reason)
