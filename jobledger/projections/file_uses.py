"""The `file_uses` projection: who needs each stored file. Only cleaning reads it, or moves it on.

| Kind | `number` is | `name` is |
|---|---|---|
| `output`, `sandbox` | A job | A file. `LIVE` stands for output that no end replaced. |
| `experiment`, `pipeline` | One of those | A sandbox |
| `record` | 0 | A script or a property file, which is kept as long as the log is |
| `offer` | A job | The stream of a step whose result it was offered from the cache |
| `model` | 0 | The stream of a pipeline that registered one |
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from jobledger.domain.errors import Refused
from jobledger.domain.event import Event, Recorded
from jobledger.domain.experiment import events as experiment
from jobledger.domain.job import events as job
from jobledger.domain.job.ids import WHOLE, split_id
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline import events as pipeline
from jobledger.domain.sanity import SANDBOX_PREFIX
from jobledger.store import codec, log
from jobledger.store.database import Database

LIVE = "live"
#: Events in one transaction.
STEP = 10_000

_ENDS: dict[type[Event], str] = {
    job.OutputRemoved: "output",
    job.SandboxesRemoved: "sandbox",
    experiment.ExperimentSandboxesRemoved: "experiment",
    pipeline.PipelineSandboxesRemoved: "pipeline",
}
#: Most events name no file, and the server can tell without their being decoded.
_MARKS = '"digest"', SANDBOX_PREFIX, '"documents"', '"candidates"'
_TYPES = [*(kind.TYPE for kind in _ENDS), pipeline.ModelRegistered.TYPE]
_READ = f"""
SELECT notification_id, originator_id, originator_version, topic, state
FROM jobledger.ledger_events WHERE notification_id > %s AND notification_id <= %s
AND (topic = ANY(%s) OR {" OR ".join(f"position('{mark}'::bytea IN state) > 0" for mark in _MARKS)})
ORDER BY notification_id"""


class Use(NamedTuple):
    kind: str
    number: int
    element: int
    #: None ends all the uses of this kind and number.
    name: str | None


def advance(database: Database, wait: bool = True) -> bool:
    """Follow a step's worth of the log. True if there is more, or somebody else is at it.

    In a transaction of the caller's, nobody else moves it until that ends.
    """
    with database.transaction():
        query = "SELECT position FROM jobledger.cleaning FOR UPDATE" + " SKIP LOCKED" * (not wait)
        if (start := database.value(query)) is None:
            if wait:
                raise Refused("the table jobledger.cleaning has lost its row: insert (0, 0)")
            return True
        head = log.head(database)
        end = min(start + STEP, head)
        events = (codec.decode(*row) for row in database.rows(_READ, [start, end, _TYPES]))
        uses = [use for event in events for use in _uses(event)]
        for is_end, run in groupby(uses, lambda use: use.name is None):
            (_remove if is_end else _add)(database, list(run))
        if end > start:
            database.rows("UPDATE jobledger.cleaning SET position = %s", [end])
    return end < head


def rewind(database: Database) -> None:
    """Following again from the start restores any row that is missing."""
    database.rows("UPDATE jobledger.cleaning SET position = 0")


def note_live_output(database: Database) -> None:
    """No event names what a lost attempt had printed, so its table is asked."""
    ids = [id for (id,) in database.rows("SELECT DISTINCT job FROM jobledger.live_output")]
    with database.transaction():
        database.rows("SELECT FROM jobledger.cleaning FOR UPDATE")
        database.rows("DELETE FROM jobledger.file_uses WHERE name = %s", [LIVE])
        if ids:
            _add(database, [Use("output", *split_id(id), LIVE) for id in ids])


def _uses(event: Recorded) -> Iterator[Use]:
    data: Any = event.fact.data
    id = event.stream.partition("-")[2]
    match data:
        case job.Submitted(spec=Spec() as spec):
            yield from _script(spec)
            for offer in spec.work.candidates if spec.work else ():
                yield Use("offer", *split_id(id), pipeline.STEP_PREFIX + offer.step)
        case job.SandboxAssigned():
            yield from (Use("sandbox", *split_id(id), name) for name in data.sandboxes)
        case experiment.ExperimentStarted():
            yield from _planned("experiment", id, data.sandbox, data.plan.trial)
        case pipeline.StepPlanned(step=step):
            its = step.spec
            yield from _planned("pipeline", id.partition(".")[0], data.sandbox, its)
        case pipeline.StepSucceeded():
            yield from (Use("record", 0, WHOLE, digest) for digest in data.documents.values())
        case pipeline.ModelRegistered():
            yield Use("model", 0, WHOLE, pipeline.PIPELINE_PREFIX + data.step.partition(".")[0])
        case _ if type(data) in _ENDS:
            yield Use(_ENDS[type(data)], *split_id(id), None)
        case _ if isinstance(outcome := getattr(data, "outcome", None), job.Outcome):
            yield from (Use("output", *split_id(id), f.digest) for f in outcome.files if f.digest)


def _script(spec: Spec | None) -> Iterator[Use]:
    if spec and spec.script and spec.script.digest:
        yield Use("record", 0, WHOLE, spec.script.digest)


def _planned(kind: str, number: str, sandbox: str | None, spec: Spec | None) -> Iterator[Use]:
    yield from _script(spec)
    for name in (sandbox, *(spec.input_sandbox if spec else ())):
        if name and name.startswith(SANDBOX_PREFIX):
            yield Use(kind, int(number), WHOLE, name)


_ROWS = """unnest(%b::text[], %b::bigint[], %b::integer[], %b::text[])
           given(kind, number, element, name)"""


def _columns(uses: list[Use]) -> list[list[Any]]:
    # A token may put any text in a digest's place, and that must not stop all cleaning.
    clean = [use._replace(name=(use.name or "").replace("\0", "")[:200]) for use in set(uses)]
    return [list(column) for column in zip(*clean, strict=True)]


def _add(database: Database, uses: list[Use]) -> None:
    query = f"INSERT INTO jobledger.file_uses SELECT * FROM {_ROWS} ON CONFLICT DO NOTHING"
    database.rows(query, _columns(uses))


def _remove(database: Database, uses: list[Use]) -> None:
    database.rows(
        f"""DELETE FROM jobledger.file_uses WHERE ctid = ANY(ARRAY(
            SELECT old.ctid FROM {_ROWS}, LATERAL (
                SELECT ctid FROM jobledger.file_uses WHERE kind = given.kind
                AND number = given.number AND element = given.element OFFSET 0) old))""",
        _columns(uses),
    )
