-- A never-twice job runs at most once, and no job is retried beyond its budget.
SELECT format('the never-twice job %s ran %s times', job, sum(times))
FROM runs JOIN jobs USING (job) WHERE spec ? 'never_twice' GROUP BY job HAVING sum(times) > 1
UNION ALL
SELECT format('job %s was retried %s times after its own failures', job, count(*))
FROM attempts JOIN jobs USING (job)
WHERE ending = 'job.attempt-failed' AND cause IN ('exit-code', 'signal', 'walltime')
GROUP BY job, spec HAVING count(*) > coalesce((spec -> 'retries')::integer, 0)
