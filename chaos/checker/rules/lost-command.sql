-- Whatever a client was told had happened is in the log.
SELECT format('%s was told that %s is job %s, and the log says otherwise', command, name, job)
FROM submitted LEFT JOIN jobs USING (job, name) WHERE job IS NOT NULL AND position IS NULL
UNION ALL
SELECT format('the %s %s was told that it changed job %s', told.command, name, told.job)
FROM (SELECT name, command, jsonb_array_elements_text(answer) AS job FROM commands
      WHERE command IN ('hold', 'release', 'cancel', 'rerun')) told
LEFT JOIN controls ON (controls.command, controls.job) = (name, told.job) WHERE controls IS NULL
UNION ALL
SELECT format('%s was told that it started %s %s', name, commands.command, answer)
FROM commands LEFT JOIN launches
  ON (launches.command, stream) = (asked ->> 'key', commands.command || '-' || (answer #>> '{}'))
WHERE commands.command IN ('experiment', 'pipeline') AND answer IS NOT NULL AND stream IS NULL
UNION ALL
SELECT format('%s imported job %s, of which the log has %s', name, id, coalesce(types, '{}'))
FROM (SELECT name, (asked -> 'first')::bigint + generate_series(0, (asked -> 'size')::integer - 1) AS id
      FROM commands WHERE command = 'import' AND answer IS NOT NULL) told
LEFT JOIN imported USING (id)
WHERE NOT coalesce(types, '{}') @> '{job.queued,job.started,job.succeeded}'
