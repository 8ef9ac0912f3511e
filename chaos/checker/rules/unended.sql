-- Every job ends, and so does every trial, experiment and pipeline.
SELECT format('job %s stops at %s', job, type) FROM turns WHERE is_last AND NOT is_end
UNION ALL
SELECT format('%s never ended', stream) FROM events WHERE stream ~ '^(experiment|trial|pipeline)-'
GROUP BY stream
HAVING NOT bool_or(type IN ('experiment.finished', 'pipeline.ended', 'trial.succeeded', 'trial.failed'))
