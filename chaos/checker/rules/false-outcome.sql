-- What the log says of an attempt is what the job did, and cleaning left it what it needed.
WITH told AS (
    SELECT job, attempt, ending, cause, outcome, status, times, spec, jobs.name, trial
    FROM attempts JOIN jobs USING (job) LEFT JOIN runs USING (job, attempt)
)
SELECT format('attempt %s of job %s succeeded, but its last mark is %s', attempt, job,
              coalesce(status, 'missing'))
FROM told WHERE ending = 'job.succeeded' AND status IS DISTINCT FROM '0'
UNION ALL
SELECT format('attempt %s of job %s has status %s, but its mark has %s', attempt, job,
              outcome -> 'exit_code', status)
FROM told WHERE cause = 'exit-code' AND status <> outcome ->> 'exit_code'
UNION ALL
SELECT format('job %s was blamed for what it did not do: %s', job, data ->> 'message')
FROM turns JOIN jobs USING (job) LEFT JOIN runs USING (job, attempt)
WHERE data ->> 'cause' IN ('sanity', 'exit-code', 'signal', 'memory', 'unknown')
  AND coalesce(status, '0') = '0'
UNION ALL
SELECT format('job %s lost a file that it needed: %s', job, data ->> 'message')
FROM turns WHERE data ->> 'message' ~ 'has no file with the digest|under the retention policy'
UNION ALL
SELECT format('job %s had not ended, and has %s', job, removal.type)
FROM events removal JOIN turns USING (job)
WHERE removal.type IN ('job.sandboxes-removed', 'job.output-removed')
  AND turns.position < removal.position
GROUP BY job, removal.type, removal.position
HAVING max(turns.position) IS DISTINCT FROM max(turns.position) FILTER (WHERE is_end)
UNION ALL
SELECT format('attempt %s of job %s was returned unbegun, but it ran', attempt, job)
FROM told WHERE ending = 'job.returned' AND times > 0
UNION ALL
SELECT format('job %s, %s, has the result %s', job, name, outcome -> 'result')
FROM told WHERE ending = 'job.succeeded' AND spec ? 'function' AND trial IS NULL
  AND outcome ->> 'result' IS DISTINCT FROM name
UNION ALL
SELECT format('job %s has the files %s, which is not what it made', job, outcome -> 'files')
FROM told, LATERAL (SELECT CASE WHEN spec ? 'outputs' THEN E'carried\n'
    ELSE repeat(name || E'\n', (spec #>> '{labels,prints}')::integer) END AS made) its
WHERE ending = 'job.succeeded' AND made IS NOT NULL
  AND coalesce(outcome ->> 'files', '') !~ 'was lost on the worker: No space'
  AND strpos(coalesce(outcome ->> 'files', ''), encode(sha256(convert_to(made, 'UTF8')), 'hex')) = 0
