"""Whether the log folds to the projections. It changes nothing.

Folding costs more than hashing, so for a long log this module runs as a second process.
"""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import json

from jobledger.domain.errors import BadInput, JobledgerError
from jobledger.engine import replay
from jobledger.engine.proof.messages import MOST_FINDINGS, Finding
from jobledger.engine.proof.streams import Streams
from jobledger.store import log, snapshot, verbatim
from jobledger.store.database import Database

_REMEDY = "if the log is sound, `jobledger replay --rebuild` mends that"
#: Below this many events, starting a process takes longer than it saves.
_WORTH_A_PROCESS = 100_000


@contextmanager
def started(database: Database) -> Iterator[Callable[[], list[Finding]]]:
    """Begin the check, and give a function that waits for its findings."""
    if log.head(database) < _WORTH_A_PROCESS:
        yield lambda: check(database)
        return
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stdin and process.stdout
        output = process.stdout
        # Other users can read a process's arguments, and the URL may hold a password.
        with process.stdin as pipe:
            pipe.write(database.url.encode())

        def findings() -> list[Finding]:
            answer = output.read()
            # Doing it here instead raises whatever stopped the process, as the right error.
            return check(database) if process.wait() else json.decode(answer, type=list[Finding])

        try:
            yield findings
        finally:
            process.kill()


def check(database: Database) -> list[Finding]:
    with snapshot.of(database) as frozen:
        streams = Streams(frozen)
        try:
            found = _compare(frozen, streams)
        except BadInput as error:
            found = [f"the log folds to a job that no row can hold: {error}"]
    return streams.findings + [Finding("projections", said) for said in found]


def _compare(frozen: Database, streams: Streams) -> list[str]:
    named: list[str] = []
    wrong = 0
    folded = {"jobs": 0, "dependencies": 0}
    for chunk in streams.folded():
        differing = [job.id for job, _ in replay.wrong(frozen, chunk)]
        wrong, named = wrong + len(differing), (named + differing)[:MOST_FINDINGS]
        folded["jobs"] += len(chunk)
        folded["dependencies"] += sum([len(edges) for _, edges in chunk])
    if wrong:
        ids = ", ".join(named) + (f" and {wrong - len(named):,} more" if wrong > len(named) else "")
        return [f"the rows of these jobs are not what the log folds to: {ids}; {_REMEDY}"]
    if any(finding.position for finding in streams.findings):
        return []  # The rows of the streams that were passed over would look like strays.
    return [
        f"the table {table} has {extra:,} more rows than the log gives; {_REMEDY}"
        for table, count in folded.items()
        if (extra := verbatim.count(frozen, table) - count)
    ]


if __name__ == "__main__":
    gc.freeze()
    try:
        sys.stdout.buffer.write(json.encode(check(Database(sys.stdin.read()))))
    except JobledgerError as error:
        sys.exit(error.exit_status)
