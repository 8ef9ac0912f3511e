"""How much a run did, and how much its faults disturbed. A quiet run would prove nothing."""

from collections.abc import Iterator

from chaos.checker.evidence import Connection

# A fault meets the attempts that its worker held, or all of them if it struck what all share.
_FAULTS = b"""
WITH held AS (
    SELECT began_at, ended_at, data ->> 'host' AS host, data ? 'token' AS is_served,
           generate_series(began_at / 1000000, ended_at / 1000000) AS second
    FROM attempts JOIN events ON stream = worker AND type = 'worker.joined'
), faults AS (
    SELECT it ->> 'kind' AS kind, it ->> 'target' AS target, (it -> 'at')::bigint AS at
    FROM records WHERE file = 'faults'
), met AS (
    SELECT kind, count(began_at) AS attempts FROM faults LEFT JOIN held
      ON second = at / 1000000 AND at BETWEEN began_at AND ended_at
     AND (target IN (host, 'postgres', 'database', 'work') OR target = 'server' AND is_served)
    GROUP BY kind, at
)
SELECT coalesce(kind, 'all'), count(*), coalesce(sum(attempts), 0)::bigint FROM met
GROUP BY ROLLUP (kind) ORDER BY kind"""

_COUNTS = {
    "Jobs, by their end": """
        SELECT substr(type, 5) || coalesce(' by ' || (data ->> 'cause'), ''), count(*)
        FROM turns JOIN jobs USING (job) WHERE is_last AND NOT is_array GROUP BY 1""",
    "Work": """
        SELECT 'events', count(*) FROM events
        UNION ALL SELECT 'jobs', count(*) FROM jobs WHERE NOT is_array
        UNION ALL SELECT 'attempts', count(*) FROM attempts
        UNION ALL SELECT 'never-twice jobs', count(*) FROM jobs WHERE spec ? 'never_twice'
        UNION ALL SELECT 'array elements', count(*) FROM jobs WHERE job <> parent
        UNION ALL SELECT 'trials', count(trial) FROM jobs
        UNION ALL SELECT 'pipeline steps', count(step) FROM jobs
        UNION ALL SELECT 'imported jobs', count(*) FROM imported
        UNION ALL SELECT 'events followed', count(*) FROM records WHERE file = 'followed'""",
    "Attempts disturbed": """
        SELECT cause, count(*) FROM attempts
        WHERE cause IN ('lost', 'preempted', 'node', 'staging') GROUP BY 1
        UNION ALL SELECT substr(type, 5), count(*) FROM events
        WHERE type IN ('job.stalled', 'job.revived', 'job.report-refused') GROUP BY 1
        UNION ALL SELECT 'claim never arrived', count(*) FROM events
        WHERE type = 'job.returned' AND data ->> 'reason' ~ 'never reached'""",
    "Commands": """
        SELECT CASE WHEN answer IS NULL THEN 'unanswered' ELSE 'acknowledged' END, count(*)
        FROM commands GROUP BY 1
        UNION ALL SELECT 'unanswered, with no key, and yet in the log', count(*) FROM commands
        WHERE answer IS NULL AND asked ->> 'key' IS NULL AND name IN (
            SELECT command FROM controls
            UNION SELECT command FROM submitted JOIN jobs USING (name))""",
    "Cleaning": """
        SELECT 'cleanings', count(answer) FROM commands WHERE command = 'clean'
        UNION ALL SELECT 'files freed', coalesce(sum(answer::integer), 0) FROM commands
        WHERE command = 'clean'
        UNION ALL SELECT substr(type, 5), count(*) FROM events
        WHERE type IN ('job.output-removed', 'job.sandboxes-removed') GROUP BY 1""",
    "Most at once": """
        SELECT format('under %s (%s) by %s', rule, most, witness), max(load) FROM loads
        WHERE rule ^@ 'max_run' GROUP BY 1""",
}


def lines(loaded: Connection) -> Iterator[str]:
    yield f"{'Fault':20}{'Landed':>8}{'Attempts in hand':>18}"
    for kind, faults, attempts in loaded.execute(_FAULTS):
        yield f"{kind:20}{faults:8,}{attempts:18,}"
    for title, query in _COUNTS.items():
        yield f"\n{title}"
        yield from (f"{n:10,} {what}" for what, n in sorted(loaded.execute(query.encode())))
