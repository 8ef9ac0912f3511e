SELECT format('verify exited with %s: %s', it -> 'verify', left(it ->> 'said', 1000))
FROM (VALUES ('end')) needed(file) LEFT JOIN records USING (file)
WHERE it -> 'verify' IS DISTINCT FROM '0'
