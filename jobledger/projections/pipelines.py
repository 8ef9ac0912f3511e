"""The `pipelines`, `steps` and `models` projections, written with the events that change them."""

from collections.abc import Iterable

from msgspec import json

from jobledger.domain.errors import NotFound
from jobledger.domain.pipeline import state
from jobledger.domain.pipeline.events import MODEL_PREFIX, PIPELINE_PREFIX, STEP_PREFIX, StepPlanned
from jobledger.domain.pipeline.state import Model, Run, Stage
from jobledger.projections.documents import Table
from jobledger.store import log
from jobledger.store.database import Database

RUNS = Table(
    "pipelines", PIPELINE_PREFIX, Run, state.fold_run, state.evolve_run, ["number"],
    ["state", "key"],
)  # fmt: skip
STEPS = Table(
    "steps", STEP_PREFIX, Stage, state.fold_stage, state.evolve_stage, ["pipeline", "number"],
    ["ended_at", "state", "turn", "cache_key"],
)  # fmt: skip
MODELS = Table(
    "models",
    MODEL_PREFIX,
    Model,
    state.fold_model,
    state.evolve_model,
    ["number"],
    ["edition", "family"],
)

_MOST_CANDIDATES = 5
_IN_TURN = b"""
SELECT '[' || string_agg(body, ',') || ']' FROM (
    SELECT body FROM jobledger.steps WHERE turn = $1 AND pipeline = $2 AND number >= $3
    ORDER BY turn, pipeline, number LIMIT (SELECT $4::integer)) found"""
_stages = json.Decoder(list[Stage]).decode


def missing(number: int) -> NotFound:
    return NotFound(f"there is no pipeline {number}: see `jobledger pipeline list`")


def running(database: Database) -> list[int]:
    query = b"SELECT string_agg(number::text, ' ') FROM jobledger.pipelines WHERE state = 'running'"
    return sorted(map(int, (database.call(query)[0] or b"").split()))


def restless(database: Database) -> list[int]:
    """The runs that have a step to move on, or nothing left to wait for."""
    query = b"""SELECT string_agg(number::text, ' ') FROM jobledger.pipelines run
                WHERE state = 'running' AND (
                    EXISTS (SELECT FROM jobledger.steps WHERE turn = 'due' AND pipeline = run.number
                            OFFSET 0)
                    OR NOT EXISTS (SELECT FROM jobledger.steps WHERE turn = 'running'
                                   AND pipeline = run.number OFFSET 0))"""
    return sorted(map(int, (database.call(query)[0] or b"").split()))


def last_number(database: Database, table: str) -> int:
    return database.value(f"SELECT max(number) FROM jobledger.{table}") or 0


def in_turn(
    database: Database, pipeline: int, turn: str, limit: int, start: int = 0
) -> list[Stage]:
    numbers = (b"%d" % each for each in (pipeline, start, limit))
    return _stages(database.call(_IN_TURN, turn.encode(), *numbers)[0] or b"[]")


def page(database: Database, pipeline: int, after: int, limit: int) -> list[Stage]:
    rest = f"WHERE pipeline = %s AND number > %s ORDER BY number LIMIT {int(limit)}"
    return STEPS.select(database, rest, [pipeline, after])


def unsuccessful(database: Database, pipeline: int, limit: int) -> list[Stage]:
    rest = f"""WHERE pipeline = %s AND state IN ('failed', 'cancelled')
               ORDER BY ended_at, number LIMIT {int(limit)}"""
    return STEPS.select(database, rest, [pipeline])


def counts(database: Database, pipeline: int) -> dict[str, int]:
    query = "SELECT state, count(*) FROM jobledger.steps WHERE pipeline = %s GROUP BY state"
    return dict(database.rows(query, [pipeline]))


def candidates(database: Database, key: str, since: int) -> list[Stage]:
    rest = f"""WHERE cache_key = %s AND ended_at >= %s
               ORDER BY cache_key DESC, ended_at DESC LIMIT {_MOST_CANDIDATES}"""
    return STEPS.select(database, rest, [key, since])


def plans(database: Database, ids: Iterable[str]) -> dict[str, StepPlanned]:
    """The first events of these steps, which never change."""
    firsts = log.read_first_events(database, [STEP_PREFIX + id for id in ids])
    return {e.stream[len(STEP_PREFIX) :]: e.fact.data for e in firsts}  # type: ignore[misc]


def editions(database: Database, family: str) -> list[Model]:
    return MODELS.select(database, "WHERE family = %s ORDER BY edition", [family])
