"""Watching PBS: `qstat`, `pbsnodes`, and the job history of a PBS Pro that keeps one."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime

from jobledger.adapters.executors.batch.pbs.client import Pbs
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Done, Outage, Shell
from jobledger.adapters.histories import text
from jobledger.adapters.histories.history import Item, Options, Rejected
from jobledger.adapters.histories.pbs import attributes, listing, qstat
from jobledger.adapters.histories.pbs.listing import Listed
from jobledger.adapters.watching.source import Listing, answer, read, run
from jobledger.domain.errors import BadInput
from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Node

_IDS_AT_ONCE = 1000


class PbsSource:
    format = "pbs"

    def __init__(self, shell: Shell, settings: Settings) -> None:
        self._shell, self._pbs = shell, Pbs(shell, settings)
        server = settings.server
        self._env = {"PBS_DEFAULT": server, "PBS_SERVER": server} if server else {}

    def queue(self) -> Listing:
        return Listing(self._jobs())

    def ended(self, since: int) -> list[Item] | None:
        """Torque lists finished jobs with the rest, for as long as it keeps them."""
        if self._pbs.flavour == "torque":
            return None
        start = datetime.fromtimestamp(since, UTC).strftime("%Y%m%d%H%M.%S")
        done = self._run("qselect", "-H", f"-tm.ge.{start}")
        if "job history" in done.stderr:
            return None
        ids = answer(done, "qselect").text.split()
        batches = (ids[at : at + _IDS_AT_ONCE] for at in range(0, len(ids), _IDS_AT_ONCE))
        return [item for batch in batches for item in self._jobs("-x", *batch)]

    def nodes(self) -> list[Node]:
        items = read(self._run("pbsnodes", "-a"), "pbsnodes")
        return [item for item in items if isinstance(item, Node)]

    def _jobs(self, *which: str) -> list[Item]:
        """As text, since one job's attributes can make the JSON of all invalid."""
        dialect = self._pbs.flavour
        wide = () if dialect == "torque" else ("-w",)
        done = answer(self._run("qstat", "-f", "-t", *wide, *which), "qstat")
        if done.stdout.strip() and b"Job Id: " not in done.stdout:
            raise Outage(f"qstat's answer is not a list of jobs: {done.text.strip()[:200]!r}")
        lines = text.lines(text.chunks(io.BytesIO(done.stdout)))
        untold: list[Item] = []
        told = _told(listing.from_text(lines, qstat.HEADING), untold)
        try:
            return [*qstat.read(told, Options(UTC, None, dialect)), *untold]
        except BadInput as error:
            raise Outage(f"qstat: {error}") from None

    def _run(self, *argv: str) -> Done:
        return run(self._shell, argv, self._env)


def _told(jobs: Iterator[Listed | Rejected], untold: list[Item]) -> Iterator[Listed | Rejected]:
    """An ended element that is listed with its array's outcome says nothing of its own."""
    for job in jobs:
        if (
            isinstance(job, Listed)
            and qstat.is_stand_in(job.attributes)
            and job.attributes.get("job_state") in qstat.ENDED
        ):
            untold.append(Record(job.line, attributes.native_id(job.name), []))
        else:
            yield job
