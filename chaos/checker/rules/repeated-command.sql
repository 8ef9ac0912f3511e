-- Nothing takes effect twice: no command, trial, step or imported record.
SELECT format('%s was stored as jobs %s', name, string_agg(job, ', '))
FROM jobs WHERE job = parent AND trial IS NULL GROUP BY name HAVING count(*) > 1
UNION ALL
SELECT format('%s changed job %s %s times', command, job, count(*))
FROM controls WHERE command IN (SELECT name FROM commands) GROUP BY command, job HAVING count(*) > 1
UNION ALL
SELECT format('%s started %s', command, string_agg(stream, ' and '))
FROM launches GROUP BY command HAVING count(*) > 1
UNION ALL
SELECT format('trial %s.%s has jobs %s', trial -> 'experiment', trial -> 'number', string_agg(job, ', '))
FROM jobs WHERE trial IS NOT NULL GROUP BY trial -> 'experiment', trial -> 'number' HAVING count(*) > 1
UNION ALL
SELECT format('the imported job %s has %s', id, types)
FROM imported WHERE cardinality(types) > (SELECT count(DISTINCT type) FROM unnest(types) type)
