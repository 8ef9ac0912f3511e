-- A job has one attempt at a time, and one outcome. Only a rerun can follow that, and not a success.
SELECT format('job %s has %s after %s, at position %s', job, type, before, position) FROM turns
WHERE CASE WHEN before IN ('job.failed', 'job.cancelled') THEN type <> 'job.rerun'
           WHEN before IN ('job.succeeded', 'job.array-ended') THEN true
           ELSE type = 'job.matched' AND before IN ('job.matched', 'job.held') END
UNION ALL
SELECT format('attempt %s of job %s was matched or ended %s times', attempt, job, count(*))
FROM attempts GROUP BY job, attempt HAVING count(*) > 1
