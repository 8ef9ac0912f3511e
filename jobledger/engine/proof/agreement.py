"""Whether the log folds to the projections. It changes nothing.

Folding costs more than hashing, so for a long log each part runs in a process of its own.
"""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import json

from jobledger.domain.errors import BadInput, JobledgerError, Refused
from jobledger.engine import replay
from jobledger.engine.past import mending
from jobledger.engine.proof.messages import MOST_FINDINGS, Finding
from jobledger.engine.proof.streams import UNFOLDABLE, Streams
from jobledger.projections import catalogue, consumption, dispatches
from jobledger.store import log, snapshot, verbatim
from jobledger.store.database import Database

_REMEDY = "if the log is sound, `jobledger replay --rebuild` mends that"
#: Below this many events, starting a process takes longer than it saves.
_WORTH_A_PROCESS = 100_000


@contextmanager
def started(database: Database, part: str, *bounds: str) -> Iterator[Callable[[], list[Finding]]]:
    """Begin a part's check, and give a function that waits for its findings."""
    check = _PARTS[part]
    if log.head(database) < _WORTH_A_PROCESS:
        yield lambda: check(database, *bounds)
        return
    command = [sys.executable, "-P", "-m", __name__, part, *bounds]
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
            return (
                check(database, *bounds)
                if process.wait()
                else json.decode(answer, type=list[Finding])
            )

        try:
            yield findings
        finally:
            process.kill()


def _check_followers(database: Database, start: str, stop: str) -> list[Finding]:
    try:
        found = mending.compare(database, start, stop)
    except (Refused, *UNFOLDABLE) as error:
        return [Finding("projections", f"the timeline cannot be checked against the log: {error}")]
    said = _differing("the timeline or attempts", found.jobs, found.count)
    return [Finding("projections", said)] if found.count else []


def _check_jobs(database: Database) -> list[Finding]:
    with snapshot.of(database) as frozen:
        streams = Streams(frozen)
        try:
            found = _compare(frozen, streams)
        except BadInput as error:
            found = [f"the log folds to a job that no row can hold: {error}"]
    return streams.findings + [Finding("projections", said) for said in found]


def _differing(what: str, named: Sequence[str], count: int, of: str = "jobs") -> str:
    ids = ", ".join(named) + (f" and {count - len(named):,} more" if count > len(named) else "")
    return f"{what} of these {of} are not what the log folds to: {ids}; {_REMEDY}"


def _compare(frozen: Database, streams: Streams) -> list[str]:
    named: list[str] = []
    wrong = 0
    folded = {"jobs": 0, "dependencies": 0}
    for chunk in streams.folded():
        ids = [job.id for job, _ in replay.wrong(frozen, chunk)]
        wrong, named = wrong + len(ids), (named + ids)[:MOST_FINDINGS]
        folded["jobs"] += len(chunk)
        folded["dependencies"] += sum([len(edges) for _, edges in chunk])
    if wrong:
        return [_differing("the rows", named, wrong)]
    if any(finding.position for finding in streams.findings):
        return []  # The rows of the streams that were passed over would look like strays.
    ids = dispatches.strays(frozen, remove=False)
    if ids := ids + [row.job for rows in dispatches.wrong(frozen) for row in rows]:
        return [_differing("the schedulers' ids", ids[:MOST_FINDINGS], len(ids))]
    if names := _wrong_documents(frozen):
        return [_differing("the rows", names[:MOST_FINDINGS], len(names), "streams")]
    if consumption.corrections(consumption.stored(frozen)[0], streams.fold.consumption.totals):
        return [f"the use that fair share counts is not what the log folds to; {_REMEDY}"]
    return [
        f"the table {table} has more rows than the log gives, by {extra:,}; {_REMEDY}"
        for table, count in folded.items()
        if (extra := verbatim.count(frozen, table) - count)
    ]


def _wrong_documents(frozen: Database) -> list[str]:
    names = []
    for table in catalogue.TABLES:
        names += table.strays(frozen, remove=False)
        try:
            names += [n for states in table.folded(frozen) for n in table.differing(frozen, states)]
        except UNFOLDABLE:
            names.append(f"{table.prefix}*")
    return names


_PARTS: dict[str, Callable[..., list[Finding]]] = {
    "jobs": _check_jobs,
    "followers": _check_followers,
}

if __name__ == "__main__":
    gc.freeze()
    try:
        sys.stdout.buffer.write(
            json.encode(_PARTS[sys.argv[1]](Database(sys.stdin.read()), *sys.argv[2:]))
        )
    except JobledgerError as error:
        sys.exit(error.exit_status)
