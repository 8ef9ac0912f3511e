-- No process of the product prints a traceback, or gives up once it has begun its work.
-- One that cannot begin says why, and exits. A client that is done exits with 0.
SELECT format('%s exited with %s: %s', name, status,
              coalesce(substring(said FROM 'Traceback[^\n]*(?:\n [^\n]*)*\n([^\n]*)'),
                       substring(said FROM '[^\n]*\n?[^\n]*\n?$')))
FROM (SELECT it ->> 'name' AS name, (it -> 'status')::integer AS status, it ->> 'said' AS said,
             (it -> 'is_asked')::boolean AS is_asked, strpos(it ->> 'said', 'Traceback') AS traceback
      FROM records WHERE file = 'exits') exits
WHERE name <> 'postgres' AND (traceback > 0 OR NOT is_asked AND CASE
    WHEN name ^@ 'client' THEN status <> 0
    ELSE status NOT IN (1, 3) OR said ~ 'works for site|Serving on' END)
