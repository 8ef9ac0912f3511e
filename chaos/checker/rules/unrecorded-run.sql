-- Nothing runs but an attempt that the log has, and that runs once.
SELECT format('%s ran as attempt %s of job %s, which the log does not have', runs.name, attempt, job)
FROM runs LEFT JOIN (attempts JOIN jobs USING (job)) USING (job, attempt)
WHERE jobs.name IS DISTINCT FROM runs.name
UNION ALL
SELECT format('attempt %s of job %s ran %s times', attempt, job, times) FROM runs WHERE times > 1
