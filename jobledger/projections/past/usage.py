"""Sums over the `attempts` projection, split at the bounds of periods."""

from collections.abc import Sequence
from typing import Any

from msgspec import json

from jobledger.domain.event import Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import job_id
from jobledger.projections import listing
from jobledger.projections.past import timeline
from jobledger.store.database import Database

_OF_JOB = """number, element, began_at, submitted_at, state, cause, site, owner, "group", account,
             project, queue, name, labels, source"""
_OF_ATTEMPT = {
    "attempt": "0", "is_alone": "true", "result": "state", "counted_until": "began_at",
    **dict.fromkeys(("ended_at", "worker", "waited", "cpus", "gpus", "walltime", "memory",
                     "cpu_seconds", "peak_memory"), "NULL"),
}  # fmt: skip
_COLUMNS = f"{_OF_JOB}, {', '.join(_OF_ATTEMPT)}"

#: A DISTINCT or an ordered aggregate would make the server sort every row by its group. So these
#: collect arrays instead, and `_FIGURES` looks into them.
_SUMS = """
count(*) FILTER (WHERE is_alone) AS alone,
array_agg(jobledger.job_id(number, element)) FILTER (WHERE NOT is_alone) AS retried,
count(*) FILTER (WHERE attempt > 0) AS attempts,
count(*) FILTER (WHERE attempt > 0 AND cpu_seconds IS NULL) AS unmeasured,
bool_or(attempt > 0 OR source IS NOT NULL AND result IN ('succeeded', 'failed')) AS has_run,
sum(cpus * hours) AS allocated,
sum(jobledger.cpu_hours_within(cpu_seconds, began_at, until, hours)) AS consumed,
sum(gpus * hours) AS gpu,
sum(jobledger.cpu_hours_within(cpu_seconds, began_at, until, hours)) FILTER (WHERE cpus > 0)
    / nullif(sum(cpus * hours) FILTER (WHERE cpu_seconds IS NOT NULL), 0) AS cpu_efficiency,
sum((until - began_at)::float8) FILTER (WHERE is_timed) / 1e6::float8
    / sum(walltime) FILTER (WHERE is_timed) AS walltime_used,
sum(peak_memory) FILTER (WHERE ends AND memory > 0)
    / sum(memory) FILTER (WHERE ends AND memory > 0 AND peak_memory IS NOT NULL) AS memory_used,
array_agg(waited) FILTER (WHERE begins AND waited IS NOT NULL) AS waits,
count(*) FILTER (WHERE ends AND result = 'succeeded') AS succeeded,
count(*) FILTER (WHERE ends AND result = 'cancelled') AS cancelled,
array_agg(coalesce(cause, 'unknown')) FILTER (WHERE ends AND result = 'failed') AS failures
"""
_FIGURES = """json_build_object(
'jobs', alone + (SELECT count(DISTINCT id COLLATE "C") FROM unnest(retried) id),
'allocated_core_hours', CASE WHEN has_run THEN allocated ELSE 0 END,
'consumed_cpu_hours', CASE WHEN has_run THEN consumed ELSE 0 END,
'gpu_hours', CASE WHEN has_run THEN gpu ELSE 0 END,
'attempts', attempts, 'unmeasured_attempts', unmeasured, 'cpu_efficiency', cpu_efficiency,
'walltime_used', walltime_used, 'memory_used', memory_used,
'wait_p50_seconds', percentiles[1], 'wait_p90_seconds', percentiles[2],
'wait_p99_seconds', percentiles[3],
'succeeded', succeeded, 'failed', failed, 'cancelled', cancelled,
'failure_rate', failed::float8 / nullif(succeeded + failed + cancelled, 0),
'causes', (SELECT coalesce(json_object_agg(cause, n ORDER BY n DESC, cause), json_build_object())
           FROM (SELECT cause, count(*) AS n FROM unnest(failures) cause GROUP BY 1) each))"""


def _is_settled(cut: Cut) -> str:
    by_time = "" if cut.as_of is None else f" AND last_at <= {int(cut.as_of)}"
    return f"(last_position <= {int(cut.position or 0)}{by_time})"


def in_flight(database: Database, cut: Cut, since: int) -> list[str]:
    """Jobs that had had an attempt by the cut and have moved since, so that their rows differ."""
    query = f"""SELECT number, element FROM {timeline.jobs_at(cut)} WHERE NOT {_is_settled(cut)}
                AND is_tried AND state IS NOT NULL AND (last_at >= %s OR source IS NULL)"""
    return [job_id(*key) for key in database.rows(query, [since])]


def _rows_at(cut: Cut) -> str:
    """The rows that the table would have had. Those of the jobs in flight are a parameter."""
    return f"""(
        SELECT {_COLUMNS} FROM jobledger.attempts WHERE {_is_settled(cut)} UNION ALL
        SELECT {_COLUMNS} FROM unnest(%s::text[]) chunk,
               json_populate_recordset(NULL::jobledger.attempts, chunk::json) UNION ALL
        SELECT {_OF_JOB}, {", ".join(_OF_ATTEMPT.values())} FROM {timeline.jobs_at(cut)}
        WHERE NOT {_is_settled(cut)} AND NOT is_tried AND state IS NOT NULL)"""


def sums(
    database: Database,
    columns: Sequence[str],
    wanted: JobFilter,
    bounds: Sequence[int],
    past: tuple[Cut, int, list[str]] | None,
) -> list[tuple[int, list[str | None], dict[str, Any]]]:
    """For each period and group: the period's place in `bounds`, the group, and its figures.

    `past` is a cut, the time at which it lies, and the rows of its jobs in flight, as JSON arrays.
    """
    where, values = listing.matching(wanted)
    table, horizon = "jobledger.attempts", "NULL"
    if past is not None:
        table, horizon, values = _rows_at(past[0]), str(int(past[1])), [past[2], *values]
    since, until = int(bounds[0]), int(bounds[-1])
    edges = "('{{{}}}'::bigint[])".format(",".join(str(int(bound)) for bound in bounds))
    period, low, high = "1", f"({since})::bigint", f"({until})::bigint"
    if len(bounds) > 2:
        period = f"""generate_series(width_bucket(greatest(began_at, {low}), {edges}),
                     width_bucket(least(greatest(until - 1, began_at), {high} - 1), {edges}))"""
        low, high = f"{edges}[period]", f"{edges}[period + 1]"
    keys = "".join(f', "{column}"' for column in columns)
    # Without the OFFSET, every sum would work out its own copy of each piece: four times the time.
    query = f"""
        WITH runs AS (
            SELECT {_COLUMNS}, coalesce(counted_until, greatest(began_at, least({horizon},
                   (SELECT seen_at FROM jobledger.leases WHERE worker = run.worker)))) AS until
            FROM {table} run WHERE began_at < {until}
            AND (counted_until IS NULL OR counted_until >= {since}) AND {where}),
        split AS (SELECT *, {period} AS period FROM runs
                  WHERE until > {since} OR began_at >= {since}),
        pieces AS (
            SELECT *, jobledger.hours_within(began_at, until, {low}, {high}) AS hours,
                   began_at >= {low} AS begins, until <= {high} AS ends,
                   until <= {high} AND ended_at > began_at AND walltime > 0 AS is_timed
            FROM split OFFSET 0),
        groups AS (SELECT period {keys}, {_SUMS} FROM pieces GROUP BY period {keys})
        SELECT period {keys}, {_FIGURES}::text
        FROM groups, coalesce(cardinality(failures), 0) failed,
             LATERAL (SELECT percentile_cont(ARRAY[0.5, 0.9, 0.99]) WITHIN GROUP (ORDER BY wait)
                      AS percentiles FROM unnest(waits) wait) waiting"""
    return [
        (place - 1, group, json.decode(figures))
        for place, *group, figures in database.rows(query, values)
    ]
