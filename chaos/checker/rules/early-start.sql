-- No job is matched before what it depends on has ended in the way that it asked for.
WITH needs AS (
    SELECT job, need ->> 'kind' AS kind, need ->> 'job' AS other
    FROM jobs, jsonb_array_elements(spec -> 'after') need
    UNION ALL
    SELECT jobs.job, 'afterok', other.job
    FROM (SELECT stream, jsonb_array_elements_text(data -> 'needs') AS needed FROM events
          WHERE type = 'step.planned') edges
    JOIN jobs ON 'step-' || jobs.step = stream
    LEFT JOIN jobs other ON other.step = split_part(jobs.step, '.', 1) || '.' || needed
)
SELECT format('job %s was matched at position %s, without %s:%s', needs.job, began, kind, other)
FROM needs JOIN attempts USING (job)
LEFT JOIN turns ON turns.job = other AND is_end AND position < began
 AND (kind = 'afterany' OR (kind = 'afterok') = (type = 'job.succeeded'))
WHERE position IS NULL
