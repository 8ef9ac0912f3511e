-- The log has no gaps, its time never goes back, and what a reader was shown of it stays true.
SELECT format('position %s is out of line: version %s of %s', position, version, stream)
FROM (SELECT *, row_number() OVER in_order AS place, lag(recorded) OVER in_order AS earlier,
             row_number() OVER (PARTITION BY stream ORDER BY position) AS place_in_stream
      FROM (SELECT position, stream, version, recorded FROM events) slim
      WINDOW in_order AS (ORDER BY position)) numbered
WHERE position <> place OR version <> place_in_stream OR recorded < earlier
UNION ALL
SELECT format('the follower was shown %s', it)
FROM records LEFT JOIN events ON position = (it -> 'position')::bigint
WHERE file = 'followed'
  AND (stream, type, recorded, position - 1) IS DISTINCT FROM
      (it ->> 'stream', it ->> 'type', (it -> 'recorded')::bigint, (it -> 'after')::bigint)
