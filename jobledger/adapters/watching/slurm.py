"""Watching Slurm: `squeue`, `sinfo`, and `sacct` where there is accounting."""

import os
from datetime import UTC, datetime

from jobledger.adapters.executors.batch.shell import Outage, Shell
from jobledger.adapters.histories.history import Item
from jobledger.adapters.histories.slurm import live, parsable
from jobledger.adapters.watching.source import Listing, answer, read, run
from jobledger.domain.errors import BadInput
from jobledger.domain.job.observed import sighting
from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Node

_ENDINGS = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"


class SlurmSource:
    format = "slurm"

    def __init__(self, shell: Shell) -> None:
        self._shell, self._has_accounting = shell, True

    def queue(self) -> Listing:
        text, mark = self._list(["squeue", "--array", "--states=all"], live.JOB_FIELDS)
        try:
            found = list(live.queue(text, mark))
        except BadInput as error:
            raise Outage(f"squeue: {error}") from None
        again = (item.native_id for item, was in found if was and isinstance(item, Record))
        return Listing([item for item, _ in found], frozenset(again))

    def ended(self, since: int) -> list[Item] | None:
        if not self._has_accounting:
            return None
        start = datetime.fromtimestamp(since, UTC).strftime("%Y-%m-%dT%H:%M:%S")
        done = run(self._shell, [
            "sacct", "--allusers", "--duplicates", "--parsable2", f"--format={parsable.FIELDS}",
            f"--state={_ENDINGS}", f"--starttime={start}", "--endtime=now",
        ])  # fmt: skip
        if done.status == 127 or "storage is disabled" in done.stderr:
            self._has_accounting = False
            return None
        return [item for item in read(done, "sacct") if not _is_placeholder(item)]

    def nodes(self) -> list[Node]:
        try:
            return live.nodes(*self._list(["sinfo", "--Node"], live.NODE_FIELDS))
        except BadInput as error:
            raise Outage(f"sinfo: {error}") from None

    def _list(self, argv: list[str], fields: tuple[str, ...]) -> tuple[str, str]:
        mark = f"@{os.urandom(4).hex()}@"
        options = ["--all", "--noheader", f"--Format={live.layout(fields, mark)}"]
        return answer(run(self._shell, [*argv, *options]), argv[0]).text, mark


def _is_placeholder(item: Item) -> bool:
    """For some seconds, accounting can have a short job's end and not its start. It then has no
    partition, and an array's element has an id that nothing else knows it by."""
    return isinstance(item, Record) and not any(sighting(fact).queue for fact in item.facts)
