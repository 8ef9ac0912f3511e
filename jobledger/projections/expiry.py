"""Which uses of files have had their time, and which files nothing needs.

A dry run and a real one ask by the same conditions. Each is about `use`, a row of `file_uses`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jobledger.domain.experiment import events as experiment
from jobledger.domain.job.ids import job_id
from jobledger.domain.pipeline import events as pipeline
from jobledger.domain.retention import OUTPUT, RERUNS, SANDBOXES
from jobledger.store.database import Database, Parameters

#: For every setting, the time before which things must have ended. 0 keeps them all.
Cuts = Mapping[str, int]


def _ended(stream: str, ends: Sequence[str], begins: Sequence[str], cut: str) -> str:
    return f"""(SELECT topic = ANY('{{{",".join(ends)}}}') AND jobledger.recorded_at(state) < {cut}
                FROM jobledger.ledger_events WHERE originator_id = {stream}
                AND topic = ANY('{{{",".join([*ends, *begins])}}}')
                ORDER BY originator_version DESC LIMIT 1)"""


def _experiment_is_over(number: str, cut: str) -> str:
    """A trial that is run again after a stop waits for the experiment to be resumed."""
    ends = experiment.ExperimentStopped.TYPE, experiment.ExperimentFinished.TYPE
    stream = f"'{experiment.EXPERIMENT_PREFIX}' || {number}"
    return f"""{_ended(stream, ends, [experiment.ExperimentResumed.TYPE], cut)} AND NOT EXISTS (
               SELECT FROM jobledger.trials WHERE experiment = ({number})::bigint
               AND state IN ('active', 'pending') OFFSET 0)"""


def _pipeline_is_over(number: str, cut: str) -> str:
    """One that registered a model never is: its files are that model's lineage.

    A Fail step ends a pipeline, and leaves its other steps running.
    """
    stream = f"'{pipeline.PIPELINE_PREFIX}' || {number}"
    ended = _ended(stream, [pipeline.PipelineEnded.TYPE], [pipeline.PipelineRetried.TYPE], cut)
    return f"""{ended} AND NOT EXISTS (
               SELECT FROM jobledger.file_uses WHERE name = {stream} OFFSET 0) AND NOT EXISTS (
               SELECT FROM jobledger.steps WHERE turn = 'running'
               AND pipeline = ({number})::bigint OFFSET 0)"""


def _with_its_pipeline(step: str, cut: str) -> str:
    number = f"split_part({step}, '.', 1)"
    return f"({step} IS NULL OR {_pipeline_is_over(number, cut)})"


def _job_is_over(job: str, cut: str) -> str:
    """So is the array, experiment or pipeline that it is part of."""
    return f"""{job}.ended_at < {cut}
        AND ({job}.element < 0 OR (SELECT ended_at < {cut} FROM jobledger.jobs
                                   WHERE number = {job}.number AND element = -1))
        AND ({job}.trial IS NULL OR {_experiment_is_over(f"split_part({job}.trial, '.', 1)", cut)})
        AND {_with_its_pipeline(f"{job}.step", cut)}"""


def _of_job(value: str, job: str = "job", use: str = "use") -> str:
    return f"""(SELECT {value} FROM jobledger.jobs {job}
                WHERE {job}.number = {use}.number AND {job}.element = {use}.element)"""


_OUTPUT, _SANDBOXES, _RERUNS = (f"%({name})s::bigint" for name in (OUTPUT, SANDBOXES, RERUNS))
#: A job that was offered a step's result from the cache keeps that step's output as its own.
_IS_OFFERED = f"""job.step IS NOT NULL AND EXISTS (
    SELECT FROM jobledger.file_uses offer WHERE offer.name = '{pipeline.STEP_PREFIX}' || job.step
    AND {_of_job(_job_is_over("taker", _OUTPUT), "taker", "offer")} IS NOT TRUE OFFSET 0)"""
_ITS_CUT = f"CASE job.state WHEN 'succeeded' THEN {_SANDBOXES} ELSE {_RERUNS} END"
#: Those that can start jobs come first, so that none is left able to, with its jobs' files gone.
_IS_DUE = {
    "pipeline": f"""{_pipeline_is_over("use.number", _RERUNS)} AND NOT EXISTS (
        SELECT FROM jobledger.steps WHERE pipeline = use.number AND ended_at >= {_RERUNS})""",
    "experiment": f"""{_experiment_is_over("use.number", _RERUNS)} AND (
        SELECT {_with_its_pipeline("tuning.step", _RERUNS)} FROM (
            SELECT replace(body, '\\u0000', '\\u0020')::json ->> 'step' AS step
            FROM jobledger.experiments WHERE number = use.number OFFSET 0) tuning)""",
    "sandbox": _of_job(_job_is_over("job", _ITS_CUT)),
    "output": _of_job(f"{_job_is_over('job', _OUTPUT)} AND NOT ({_IS_OFFERED})"),
}
KINDS = tuple(_IS_DUE)
_ANY_IS_DUE = f"CASE use.kind {' '.join(f'WHEN {k!r} THEN {v}' for k, v in _IS_DUE.items())} END"

Key = tuple[int, int]


class File(NamedTuple):
    digest: str
    size: int
    is_unused: bool
    #: It was stored so lately that something may be about to name it.
    is_recent: bool


def _rows(database: Database, query: str, parameters: Parameters) -> list[Any]:
    """A transaction keeps the planner to indexes. A table just filled has no statistics yet."""
    with database.transaction():
        return database.rows(query, parameters)


def users(database: Database, kind: str, after: Key, limit: int) -> list[Key]:
    return _rows(
        database,
        f"""SELECT DISTINCT number, element FROM (
                SELECT number, element FROM jobledger.file_uses
                WHERE kind = %s AND (number, element) > (%s, %s)
                ORDER BY kind, number, element LIMIT {int(limit)}) page ORDER BY 1, 2""",
        [kind, *after],
    )


def due(database: Database, kind: str, keys: Sequence[Key], cuts: Cuts) -> list[Key]:
    """Those of the users whose files may go."""
    numbers, elements = map(list, zip(*keys, strict=True))
    return _rows(
        database,
        f"""SELECT number, element FROM unnest(%(numbers)b::bigint[], %(elements)b::integer[])
                 use(number, element)
            WHERE {_IS_DUE[kind]} AND EXISTS (SELECT FROM jobledger.file_uses WHERE kind = %(kind)s
                AND number = use.number AND element = use.element OFFSET 0) ORDER BY 1, 2""",
        {**cuts, "kind": kind, "numbers": numbers, "elements": elements},
    )


def live_output(database: Database, keys: Sequence[Key], delete: bool) -> int:
    """The bytes that these jobs printed, and that no end replaced with a file."""
    rest = "FROM jobledger.live_output WHERE job = ANY(%s)"
    size = "octet_length(data)"
    query = f"DELETE {rest} RETURNING {size}" if delete else f"SELECT {size} {rest}"
    return sum(each for (each,) in _rows(database, query, [[job_id(*key) for key in keys]]))


def digests(database: Database, after: str, limit: int) -> list[str]:
    query = f"""SELECT digest FROM jobledger.blobs WHERE digest > %s AND chunk = 0
                ORDER BY digest LIMIT {int(limit)}"""
    return [digest for (digest,) in _rows(database, query, [after])]


def files(
    database: Database,
    names: Sequence[str],
    cuts: Cuts,
    awaited: Sequence[tuple[int, int]],
    supposing: bool,
) -> list[File]:
    """`supposing` that every use which is due had ended. A stamp in an `awaited` period counts.

    A sandbox that waits for its first job is needed, and one that is stored again starts afresh.
    """
    lasts = f"AND ({_ANY_IS_DUE}) IS NOT TRUE" if supposing else ""
    since, until = map(list, zip(*awaited, strict=True))
    rows = _rows(
        database,
        f"""SELECT digest,
                (SELECT sum(octet_length(data)) FROM jobledger.blobs WHERE digest = blob.digest),
                NOT EXISTS (SELECT FROM jobledger.file_uses use
                            WHERE use.name = blob.digest {lasts} OFFSET 0)
                AND NOT EXISTS (SELECT FROM jobledger.sandboxes
                                WHERE digest = blob.digest AND NOT assigned OFFSET 0),
                EXISTS (SELECT FROM unnest(%(since)b::bigint[], %(until)b::bigint[]) period(a, b)
                        WHERE blob.wanted_at BETWEEN a AND b)
                OR EXISTS (SELECT FROM jobledger.sandboxes WHERE digest = blob.digest
                           AND stored_at >= greatest({_SANDBOXES}, {_RERUNS}) OFFSET 0)
            FROM unnest(%(names)b::text[]) wanted, LATERAL (
                SELECT digest, wanted_at FROM jobledger.blobs
                WHERE digest = wanted AND chunk = 0 OFFSET 0) blob""",
        {**cuts, "names": list(names), "since": since, "until": until},
    )
    return [File(*row) for row in rows]
