"""The `experiments` and `trials` projections, written with the events that change them."""

from collections.abc import Collection

from jobledger.domain.errors import NotFound
from jobledger.domain.experiment import state as experiment_state
from jobledger.domain.experiment.decisions import Progress
from jobledger.domain.experiment.events import EXPERIMENT_PREFIX
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial import state as trial_state
from jobledger.domain.trial.events import TRIAL_PREFIX
from jobledger.domain.trial.state import Trial
from jobledger.projections.documents import Table
from jobledger.store.database import Database

EXPERIMENTS = Table(
    "experiments", EXPERIMENT_PREFIX, Experiment, experiment_state.fold, experiment_state.evolve,
    ["number"], ["state", "key"],
)  # fmt: skip
TRIALS = Table(
    "trials", TRIAL_PREFIX, Trial, trial_state.fold, trial_state.evolve, ["experiment", "number"],
    ["changed_at", "score", "state", "checkpoints"],
)  # fmt: skip

#: A rule for early stopping compares a trial with at most this many of the latest others.
_MOST_PEERS = 1000
_OPEN = "state IN ('active', 'pending')"
_STANDING = f"""
SELECT body,
    (SELECT number + 1 FROM jobledger.trials WHERE experiment = $1 ORDER BY number DESC LIMIT 1),
    (SELECT score FROM jobledger.trials WHERE experiment = $1 AND score IS NOT NULL
     ORDER BY score LIMIT 1), open.*
FROM jobledger.experiments,
    (SELECT count(*) FILTER (WHERE state = 'active'), count(*) FILTER (WHERE state = 'pending')
     FROM (SELECT state FROM jobledger.trials WHERE experiment = $1 AND {_OPEN}
           ORDER BY state, number) each) open
WHERE number = $1""".encode()


def missing(number: int) -> NotFound:
    return NotFound(f"there is no experiment {number}: see `jobledger experiment list`")


def standing(database: Database, number: int) -> tuple[Experiment, Progress]:
    row = database.call(_STANDING, b"%d" % number) if database.is_set_up else []
    if not row:
        raise missing(number)
    body, proposed, score, active, pending = row
    experiment = EXPERIMENTS.decode(body or b"")
    best = None if score is None else experiment.plan.score(float(score))
    return experiment, Progress(int(proposed or 0), int(active or 0), int(pending or 0), best)


def last_number(database: Database) -> int:
    return database.value("SELECT max(number) FROM jobledger.experiments") or 0


def running(database: Database) -> list[int]:
    query = (
        b"SELECT string_agg(number::text, ' ') FROM jobledger.experiments WHERE state = 'running'"
    )
    return sorted(map(int, (database.call(query)[0] or b"").split()))


def of_pipeline(database: Database, numbers: Collection[int], pipeline: int | None) -> list[int]:
    """Those of the experiments that are that pipeline's steps."""
    found = EXPERIMENTS.load(database, map(str, numbers)) if pipeline is not None else []
    return [each.number for each in found if (each.step or "").startswith(f"{pipeline}.")]


def open_trials(database: Database, experiment: int) -> list[Trial]:
    rest = f"WHERE experiment = %s AND {_OPEN} ORDER BY state, number"
    return TRIALS.select(database, rest, [experiment])


def in_states(database: Database, experiment: int, *states: str) -> list[Trial]:
    rest = "WHERE experiment = %s AND state = ANY(%s) ORDER BY number"
    return TRIALS.select(database, rest, [experiment, list(states)])


def page(database: Database, experiment: int, after: int, limit: int) -> list[Trial]:
    rest = f"WHERE experiment = %s AND number > %s ORDER BY number LIMIT {int(limit)}"
    return TRIALS.select(database, rest, [experiment, after])


def changed(database: Database, experiment: int, since: int) -> list[Trial]:
    rest = "WHERE experiment = %s AND changed_at >= %s ORDER BY number"
    return TRIALS.select(database, rest, [experiment, since])


def best(database: Database, experiment: int, count: int) -> list[Trial]:
    rest = f"WHERE experiment = %s AND score IS NOT NULL ORDER BY score, number LIMIT {int(count)}"
    return TRIALS.select(database, rest, [experiment])


def counts(database: Database, experiment: int) -> dict[str, int]:
    query = "SELECT state, count(*) FROM jobledger.trials WHERE experiment = %s GROUP BY state"
    return dict(database.rows(query, [experiment]))


def scores(database: Database, experiment: int) -> list[tuple[int, float]]:
    query = """SELECT number, score FROM jobledger.trials WHERE experiment = %s
               AND score IS NOT NULL ORDER BY number"""
    return database.rows(query, [experiment])


def checkpoints(database: Database, trial: Trial, step: int, succeeded: bool) -> list[float]:
    """The other trials' at a step."""
    query = f"""SELECT figure FROM (
                    SELECT state, (checkpoints -> %s::text)::float8 AS figure FROM jobledger.trials
                    WHERE experiment = %s AND number <> %s
                    ORDER BY number DESC LIMIT {_MOST_PEERS}) latest
                WHERE figure IS NOT NULL AND (state = 'succeeded' OR NOT %s)"""
    rows = database.rows(query, [str(step), trial.experiment, trial.number, succeeded])
    return [figure for (figure,) in rows]
