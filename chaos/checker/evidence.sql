-- The tables that the rules read, made from `log` and `lines`.
SET work_mem = '256MB';
SET jit = off;
-- A poor estimate must not make a rule quadratic.
SET enable_nestloop = off;

-- What the log says.

CREATE TEMP TABLE events AS
SELECT position, stream, version, type, (body -> 'attempt')::integer AS attempt,
       (body -> 'recorded')::bigint AS recorded, body -> 'data' AS data,
       CASE WHEN stream ^@ 'job-' THEN substr(stream, 5) END AS job
FROM log;
ANALYZE events;

-- An array's elements have its spec.
CREATE TEMP TABLE jobs AS
SELECT own.job, own.position, split_part(own.job, '[', 1) AS parent, first.data -> 'spec' AS spec,
       coalesce(first.data #>> '{spec,kwargs,name}', first.data #>> '{spec,name}') AS name,
       first.data -> 'trial' AS trial,
       first.data ->> 'step' AS step,
       own.job = first.job AND first.data -> 'spec' ? 'array' AS is_array
FROM events own JOIN events first ON first.job = split_part(own.job, '[', 1)
WHERE own.version = 1 AND own.type = 'job.submitted' AND first.version = 1;

-- Whatever ends a job, or opens it again.
CREATE TEMP TABLE turns AS
SELECT job, position, type, attempt, data,
       type IN ('job.succeeded', 'job.failed', 'job.cancelled', 'job.array-ended') AS is_end,
       lag(type) OVER by_job AS before, lead(type) OVER by_job IS NULL AS is_last
FROM events
WHERE job IN (SELECT job FROM jobs)
  AND type IN ('job.submitted', 'job.held', 'job.released', 'job.matched', 'job.returned',
               'job.attempt-failed', 'job.succeeded', 'job.failed', 'job.cancelled', 'job.rerun',
               'job.array-ended')
WINDOW by_job AS (PARTITION BY job ORDER BY position);

CREATE TEMP TABLE attempts AS
SELECT matched.job, matched.attempt, matched.position AS began, matched.data ->> 'worker' AS worker,
       matched.recorded AS began_at, ending.position AS ended, ending.recorded AS ended_at,
       ending.type AS ending, ending.data ->> 'cause' AS cause, ending.data -> 'outcome' AS outcome
FROM events matched LEFT JOIN events ending
  ON (ending.job, ending.attempt) = (matched.job, matched.attempt)
 AND ending.type IN ('job.returned', 'job.attempt-failed', 'job.succeeded', 'job.failed',
                     'job.cancelled')
WHERE matched.type = 'job.matched';

-- What jobs did. `what` is `began`, or the status that it was about to exit with.

CREATE TEMP TABLE marks AS
SELECT line, split_part(text, ' ', 1) AS job, split_part(text, ' ', 2)::integer AS attempt,
       split_part(text, ' ', 3) AS name, split_part(text, ' ', 4) AS what
FROM lines WHERE file = 'marks';

CREATE TEMP TABLE runs AS
SELECT job, attempt, min(name) AS name, count(*) FILTER (WHERE what = 'began') AS times,
       min(line) AS began, max(line) FILTER (WHERE what <> 'began') AS ended,
       max(what) FILTER (WHERE what <> 'began') AS status
FROM marks GROUP BY job, attempt;

-- What clients asked and were told, and what the campaign saw.

CREATE TEMP TABLE records AS SELECT file, text::jsonb AS it FROM lines WHERE file <> 'marks';
ANALYZE records;

-- One with no answer is in doubt: it may have taken effect, or not.
CREATE TEMP TABLE commands AS
SELECT sent.it ->> 'sent' AS name, sent.it ->> 'command' AS command, sent.it AS asked,
       answered.it -> 'answer' AS answer
FROM records sent LEFT JOIN records answered ON answered.it ->> 'answered' = sent.it ->> 'sent'
WHERE sent.file = 'journals' AND sent.it ? 'sent';

CREATE TEMP TABLE submitted AS
SELECT commands.name AS command, each.name, answer ->> (place::integer - 1) AS job
FROM commands, jsonb_array_elements_text(asked -> 'names') WITH ORDINALITY each(name, place);

CREATE TEMP TABLE controls AS
SELECT data ->> 'reason' AS command, job FROM events
WHERE type IN ('job.held', 'job.released', 'job.cancelled', 'job.rerun') AND data ? 'reason';

-- Experiments and pipelines, by their names, which are their commands' keys.
CREATE TEMP TABLE launches AS
SELECT stream, coalesce(data #>> '{plan,name}', data ->> 'name') AS command FROM events
WHERE type IN ('experiment.started', 'pipeline.created');

CREATE TEMP TABLE imported AS
SELECT split_part(observed.data ->> 'native_id', '.', 1)::bigint AS id,
       array_agg(events.type ORDER BY events.type) AS types
FROM events observed JOIN events USING (stream) WHERE observed.type = 'job.observed' GROUP BY 1;

-- How many attempts each limit covered, as each began: by the log, and by the jobs' own marks.
-- The ledger cannot answer for an attempt that it had taken away, so its marks do not count.
CREATE TEMP TABLE loads AS
WITH covered AS (
    SELECT job, 'max_run of ' || coalesce(it ->> 'project', 'all') AS rule,
           (it -> 'most')::integer AS most
    FROM jobs, records
    WHERE file = 'limits' AND coalesce(it ->> 'project', spec ->> 'project', '')
                              = coalesce(spec ->> 'project', '')
    UNION ALL
    SELECT job, 'the throttle of array ' || parent, (spec #> '{array,throttle}')::integer
    FROM jobs WHERE spec -> 'array' ? 'throttle'
), spans AS (
    SELECT 'the log' AS witness, job, began, ended FROM attempts
    UNION ALL
    SELECT 'the marks', job, runs.began, runs.ended FROM runs JOIN attempts USING (job, attempt)
    WHERE runs.ended IS NOT NULL AND (ending = 'job.succeeded' OR cause = 'exit-code')
), steps AS (
    SELECT witness, rule, most, unnest(ARRAY[began, ended]) AS at, unnest(ARRAY[1, -1]) AS step
    FROM spans JOIN covered USING (job)
)
SELECT witness, rule, most, at, sum(step) OVER (PARTITION BY witness, rule ORDER BY at) AS load
FROM steps WHERE at IS NOT NULL;

ANALYZE jobs, turns, attempts, marks, runs, commands, submitted, controls, launches, imported;
