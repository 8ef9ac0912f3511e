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
_IS_TIMED = "walltime > 0 AND ends AND ended_at > began_at"

#: A DISTINCT or an ordered aggregate would make the server sort every row by its group. So these
#: collect arrays instead, and `_FIGURES` looks into them.
_SUMS = f"""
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
sum((until - began_at)::float8) FILTER (WHERE {_IS_TIMED}) / 1e6::float8
    / sum(walltime) FILTER (WHERE {_IS_TIMED}) AS walltime_used,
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


def in_flight(database: Database, cut: Cut, since: int) -> list[str]:
    """Jobs that had had an attempt by the cut and have moved since, so that their rows differ."""
    query = f"""SELECT number, element FROM {timeline.moved_since(cut)}
                WHERE is_tried AND state IS NOT NULL AND (last_at >= %s OR source IS NULL)"""
    return [job_id(*key) for key in database.rows(query, [since])]


def _rows_at(cut: Cut) -> str:
    """The rows that the table would have had. Those of the jobs in flight are a parameter."""
    return f"""(
        SELECT {_COLUMNS} FROM jobledger.attempts WHERE {timeline.is_settled(cut)} UNION ALL
        SELECT {_COLUMNS} FROM unnest(%s::text[]) chunk,
               json_populate_recordset(NULL::jobledger.attempts, chunk::json) UNION ALL
        SELECT {_OF_JOB}, {", ".join(_OF_ATTEMPT.values())} FROM {timeline.moved_since(cut)}
        WHERE NOT is_tried AND state IS NOT NULL)"""


#: A cut, the time at which it lies, and the rows of its jobs in flight, as JSON arrays.
Past = tuple[Cut, int, list[str]] | None
#: For each period and group: the period's place in the bounds, the group, and its figures.
Groups = list[tuple[int, list[str | None], dict[str, Any]]]


def sums(
    database: Database, columns: Sequence[str], wanted: JobFilter, bounds: Sequence[int], past: Past
) -> Groups:
    runs, values = _runs(wanted, bounds, past)
    keys = "".join(f', "{column}"' for column in columns)
    query = f"""
        WITH groups AS (
            SELECT period {keys}, {_SUMS} FROM {_pieces(runs, bounds)} GROUP BY period {keys})
        SELECT period {keys}, {_FIGURES}::text
        FROM groups, coalesce(cardinality(failures), 0) failed,
             LATERAL (SELECT percentile_cont(ARRAY[0.5, 0.9, 0.99]) WITHIN GROUP (ORDER BY wait)
                      AS percentiles FROM unnest(waits) wait) waiting"""
    return _groups(database.rows(query, values))


def totals(
    database: Database, columns: Sequence[str], wanted: JobFilter, bounds: Sequence[int], past: Past
) -> Groups:
    """Only core hours and ends. These add up, so the runs that lie within one period are first
    merged into one, which several of the server's processes can do together."""
    runs, values = _runs(wanted, bounds, past)
    keys = "".join(f', "{column}"' for column in columns)
    edges = timeline.constant(bounds)
    first = f"width_bucket(began_at, {edges})"
    merged = f"""(
        SELECT result {keys}, count(*) AS n, min(began_at) AS began_at, max(until) AS until,
               sum(cpus * (until - began_at)) / nullif(max(until) - min(began_at), 0) AS cpus
        FROM {runs} GROUP BY result {keys}, {first},
             CASE WHEN until > {edges}[{first} + 1] THEN ARRAY[began_at, until] END) run"""
    # The planner expects as many groups as there are starts, and so nothing to gain from that.
    database.rows("SELECT set_config('parallel_tuple_cost', '0', true)")
    ends = ", ".join(
        f"'{result}', coalesce(sum(n) FILTER (WHERE ends AND result = '{result}'), 0)"
        for result in ("succeeded", "failed", "cancelled")
    )
    query = f"""SELECT period {keys}, json_build_object(
                    'allocated_core_hours', coalesce(sum(cpus * hours), 0), {ends})::text
                FROM {_pieces(merged, bounds)} GROUP BY period {keys}"""
    return _groups(database.rows(query, values))


def _groups(rows: list[Any]) -> Groups:
    return [(place - 1, group, json.decode(figures)) for place, *group, figures in rows]


def _runs(wanted: JobFilter, bounds: Sequence[int], past: Past) -> tuple[str, list[Any]]:
    """The rows that touch the bounds, each with the time `until` which it counts."""
    where, values = listing.matching(wanted)
    table, horizon = "jobledger.attempts", "NULL"
    if past is not None:
        table, horizon, values = _rows_at(past[0]), str(int(past[1])), [past[2], *values]
    since, until = int(bounds[0]), int(bounds[-1])
    # A subquery for each row would keep the whole scan to one process.
    seen_at = "(SELECT jsonb_object_agg(worker, seen_at) FROM jobledger.leases) ->> worker"
    runs = f"""(SELECT * FROM (
        SELECT {_COLUMNS}, coalesce(counted_until,
               greatest(began_at, least({horizon}, ({seen_at})::bigint))) AS until
        FROM {table} run WHERE began_at < {until} AND {where}
        AND (counted_until IS NULL OR counted_until >= {since})) run
        WHERE began_at >= {since} OR until > {since}) run"""
    return runs, values


def _pieces(runs: str, bounds: Sequence[int]) -> str:
    """A row for each run in each period that it touches."""
    period, low, high = "1", f"({int(bounds[0])})::bigint", f"({int(bounds[-1])})::bigint"
    if len(bounds) > 2:
        edges = timeline.constant(bounds)
        period = f"""generate_series(width_bucket(greatest(began_at, {low}), {edges}),
                     width_bucket(least(greatest(until - 1, began_at), {high} - 1), {edges}))"""
        low, high = f"{edges}[period]", f"{edges}[period + 1]"
    # Without the OFFSET, every sum would work out its own copy of each piece: four times the time.
    return f"""(
        SELECT *, jobledger.hours_within(began_at, until, {low}, {high}) AS hours,
               began_at >= {low} AS begins, until <= {high} AS ends
        FROM (SELECT *, {period} AS period FROM {runs}) split OFFSET 0) pieces"""
