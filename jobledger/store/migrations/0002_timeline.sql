-- The projections that follow the log, and the views for psql and Grafana.

-- The rows of `timeline` and `attempts` reflect every event up to here, and perhaps later ones.
CREATE TABLE jobledger.followed (position bigint NOT NULL);
CREATE UNIQUE INDEX followed_has_one_row ON jobledger.followed ((true));
INSERT INTO jobledger.followed VALUES (0);

-- One column for each field of `Stretch`, in projections/past/timeline.py.
CREATE TABLE jobledger.timeline (
    number bigint NOT NULL,
    last_position bigint NOT NULL,
    last_at bigint NOT NULL,
    began_at bigint NOT NULL,
    element integer NOT NULL,
    sited_from integer NOT NULL,
    tried_from integer NOT NULL,
    positions bigint[] NOT NULL,
    times bigint[] NOT NULL,
    codes bytea NOT NULL,
    void_from bigint,
    submitted_at bigint,
    site text,
    owner text,
    "group" text,
    account text,
    project text,
    queue text,
    name text,
    labels jsonb,
    source text
);
CREATE INDEX timeline_by_job ON jobledger.timeline (number, element);

-- One column for each field of `Row`, in projections/past/attempts.py.
CREATE TABLE jobledger.attempts (
    number bigint NOT NULL,
    last_position bigint NOT NULL,
    last_at bigint NOT NULL,
    began_at bigint NOT NULL,
    counted_until bigint,
    element integer NOT NULL,
    attempt integer NOT NULL,
    ended_at bigint,
    submitted_at bigint,
    cpus double precision,
    gpus double precision,
    cpu_seconds double precision,
    walltime double precision,
    memory double precision,
    peak_memory double precision,
    waited double precision,
    exit_code bigint,
    has_started boolean NOT NULL,
    is_alone boolean NOT NULL,
    result text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL,
    cause text,
    site text,
    owner text,
    "group" text,
    account text,
    project text,
    queue text,
    name text,
    labels jsonb,
    source text,
    worker text
);
CREATE INDEX attempts_by_job ON jobledger.attempts (number, element);

CREATE FUNCTION jobledger.moment(at bigint) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
    RETURN timestamptz 'epoch' + at * interval '1 microsecond';

CREATE FUNCTION jobledger.job_id(number bigint, element integer) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN number::text || CASE WHEN element < 0 THEN '' ELSE '[' || element::text || ']' END;

-- The hours of a run that lie in a period that it touches.
CREATE FUNCTION jobledger.hours_within(began bigint, ended bigint, since bigint, until bigint)
    RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (least(ended, until) - greatest(began, since))::double precision / 3600e6::float8;

-- What those hours' share is of a run's CPU time, in hours.
CREATE FUNCTION jobledger.cpu_hours_within(
    cpu_seconds double precision, began bigint, ended bigint, hours double precision
) RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN ended = began THEN cpu_seconds / 3600
                ELSE cpu_seconds * hours * 1e6::float8 / (ended - began)::float8 END;

-- False if the ledger's owner may not make their schema. `jobledger db reader` tries again.
CREATE FUNCTION jobledger.create_views() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'jobledger_views') THEN
        CREATE SCHEMA jobledger_views;
    END IF;

    CREATE OR REPLACE VIEW jobledger_views.freshness AS
    SELECT position, head - position AS events_behind,
           (SELECT jobledger.moment(jobledger.recorded_at(state)) FROM jobledger.ledger_events
            WHERE notification_id = position) AS current_to
    FROM jobledger.followed, (SELECT max(notification_id) AS head FROM jobledger.ledger_events) log;

    CREATE OR REPLACE VIEW jobledger_views.jobs AS
    SELECT jobledger.job_id(number, element) AS id, number, nullif(element, -1) AS element, name,
           state, owner, "group", account, project, queue, site, attempt, cause, exit_code,
           message, native_id, source IS NOT NULL AS observed, labels,
           jobledger.moment(submitted_at) AS submitted_at,
           jobledger.moment(started_at) AS started_at, jobledger.moment(ended_at) AS ended_at,
           nullif(coalesce((needs -> 'cpus')::numeric, 1), 0) AS cpus,
           (needs -> 'memory')::numeric AS memory_bytes,
           coalesce((needs -> 'gpus')::numeric, 0) AS gpus,
           (needs -> 'walltime')::double precision AS walltime_seconds
    FROM jobledger.jobs WHERE array_size IS NULL AND source IS DISTINCT FROM 'retracted';

    -- jsonb has no NUL. Escaped backslashes go first, so that none is taken for the start of one.
    CREATE OR REPLACE VIEW jobledger_views.events AS
    SELECT notification_id AS position, originator_id AS stream, originator_version AS version,
           topic AS type, jobledger.moment((body -> 'occurred')::bigint) AS occurred_at,
           jobledger.moment(jobledger.recorded_at(state)) AS recorded_at,
           body ->> 'actor' AS actor, body ->> 'by' AS caused_by,
           (body ->> 'attempt')::integer AS attempt, body -> 'data' AS data,
           CASE WHEN originator_id ^@ 'job-' THEN substr(originator_id, 5) END AS job
    FROM jobledger.ledger_events, LATERAL (
        SELECT replace(replace(convert_from(state, 'UTF8'), E'\\\\', E'\\u005c'),
                       E'\\u0000', '�')::jsonb AS body OFFSET 0) parsed;

    CREATE OR REPLACE VIEW jobledger.runs AS
    SELECT *, coalesce(counted_until, greatest(began_at,
               (SELECT seen_at FROM jobledger.leases WHERE worker = attempts.worker))) AS until
    FROM jobledger.attempts WHERE attempt > 0;

    CREATE OR REPLACE VIEW jobledger_views.attempts AS
    SELECT jobledger.job_id(number, element) AS job, attempt, result AS state, cause, exit_code,
           site, worker, owner, "group", account, project, queue,
           CASE WHEN has_started THEN jobledger.moment(began_at) END AS started_at,
           jobledger.moment(ended_at) AS ended_at,
           CASE WHEN has_started THEN jobledger.moment(until) END AS counted_until,
           waited AS wait_seconds, cpus, gpus, cpu_seconds, walltime AS walltime_seconds,
           memory AS memory_bytes, peak_memory AS peak_memory_bytes,
           (SELECT current_to FROM jobledger_views.freshness)
    FROM jobledger.runs;

    CREATE OR REPLACE VIEW jobledger_views.usage AS
    SELECT jobledger.moment(since) AS day, owner, "group", account, project, queue, site,
           count(DISTINCT (number, element)) AS jobs, sum(cpus * hours) AS allocated_core_hours,
           sum(jobledger.cpu_hours_within(cpu_seconds, began_at, until, hours))
               AS consumed_cpu_hours,
           sum(gpus * hours) AS gpu_hours, (SELECT current_to FROM jobledger_views.freshness)
    FROM jobledger.runs,
         generate_series(began_at - began_at % 86400000000, greatest(until - 1, began_at),
                         86400000000) since,
         jobledger.hours_within(began_at, until, since, since + 86400000000) hours
    GROUP BY since, owner, "group", account, project, queue, site;
    RETURN true;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN false;
END $$;
SELECT jobledger.create_views();
