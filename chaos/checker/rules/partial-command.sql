-- A command takes effect in full or not at all, even if it was never answered.
SELECT format('%s stored %s of its %s jobs', command, count(position), count(*))
FROM submitted LEFT JOIN jobs ON jobs.name = submitted.name AND jobs.job = parent
GROUP BY command HAVING count(position) NOT IN (0, count(*))
UNION ALL
SELECT format('array %s has %s of its %s elements', parent, count(*) - 1, size)
FROM (SELECT parent, (spec #> '{array,ranges,0,1}')::integer AS size FROM jobs WHERE spec ? 'array') each
GROUP BY parent, size HAVING count(*) - 1 IS DISTINCT FROM size
UNION ALL
SELECT format('%s has %s of its %s trials or steps', stream, coalesce(parts, 0), asked -> 'size')
FROM launches JOIN commands ON asked ->> 'key' = launches.command
LEFT JOIN (SELECT replace(replace(split_part(stream, '.', 1), 'trial', 'experiment'), 'step', 'pipeline')
                  AS stream, count(*) AS parts
           FROM events WHERE type IN ('trial.proposed', 'step.planned') GROUP BY 1) made USING (stream)
WHERE parts IS DISTINCT FROM (asked -> 'size')::integer
