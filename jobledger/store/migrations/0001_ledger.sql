-- Times are microseconds since the epoch.

-- The log. Its columns are the `eventsourcing` library's, so that the library's readers work.
CREATE TABLE jobledger.ledger_events (
    notification_id bigint NOT NULL,
    originator_version integer NOT NULL,
    originator_id text COLLATE "C" NOT NULL,
    topic text COLLATE "C" NOT NULL,
    state bytea NOT NULL,
    PRIMARY KEY (originator_id, originator_version)
);
CREATE UNIQUE INDEX ledger_events_notification_id_idx
    ON jobledger.ledger_events (notification_id) WITH (fillfactor = 100);
ALTER TABLE jobledger.ledger_events ALTER state SET STATISTICS 0;

CREATE FUNCTION jobledger.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the log is append-only: % is refused', TG_OP
        USING ERRCODE = 'insufficient_privilege';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON jobledger.ledger_events
    FOR EACH STATEMENT EXECUTE FUNCTION jobledger.refuse_change();

CREATE FUNCTION jobledger.clock() RETURNS bigint LANGUAGE sql VOLATILE
    RETURN (date_part('epoch', clock_timestamp()) * 1000000)::bigint;

-- Every envelope begins {"recorded_at":<16 digits>, so its time is read without parsing it.
CREATE FUNCTION jobledger.recorded_at(state bytea) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN substr(state, 1, 15) = '{"recorded_at":'::bytea
                THEN encode(substr(state, 16, 16), 'escape')::bigint END;

-- The `jobs` projection: one column for each field of the Job state.
CREATE TABLE jobledger.jobs (
    number bigint NOT NULL,
    element integer NOT NULL,
    version integer NOT NULL,
    submitted_at bigint NOT NULL,
    changed_at bigint NOT NULL,
    ready_at bigint NOT NULL,
    shape bigint NOT NULL,
    started_at bigint,
    ended_at bigint,
    attempt integer NOT NULL,
    exit_code integer,
    state text COLLATE "C" NOT NULL,
    needs jsonb NOT NULL,
    owner text NOT NULL,
    "group" text,
    name text,
    site text,
    worker text,
    account text,
    project text,
    queue text,
    labels jsonb,
    key text,
    key_index integer,
    array_size integer,
    sandboxes jsonb,
    unmet integer,
    cause text,
    message text,
    own_retries integer,
    infrastructure_retries integer,
    refused jsonb,
    PRIMARY KEY (number, element)
) WITH (
    -- Claims step over dead entries of the queue's index until a vacuum removes them.
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 20000
);
CREATE INDEX jobs_queue ON jobledger.jobs
    ((coalesce(unmet, array_size, 0)), shape, ready_at, number, element) WHERE state = 'waiting';
CREATE INDEX jobs_by_state ON jobledger.jobs (state, number, element)
    WHERE state <> 'waiting' AND state <> 'succeeded';
CREATE INDEX jobs_open_elements ON jobledger.jobs (number)
    WHERE element >= 0 AND ended_at IS NULL;
CREATE INDEX jobs_open_by_name ON jobledger.jobs USING hash (name)
    WHERE element < 0 AND ended_at IS NULL AND name IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_key ON jobledger.jobs (key, key_index, owner) WHERE key IS NOT NULL;

-- The `dependencies` projection: `job` still waits for `other`.
CREATE TABLE jobledger.dependencies (
    other text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    job text COLLATE "C" NOT NULL,
    PRIMARY KEY (other, kind, job)
);
CREATE INDEX dependencies_by_job ON jobledger.dependencies (job);

-- What follows is not history.

-- Jobs with more dependants than one transaction could settle.
CREATE TABLE jobledger.unsettled (job text COLLATE "C" PRIMARY KEY);

CREATE TABLE jobledger.leases (
    worker text PRIMARY KEY,
    joined jsonb NOT NULL,
    seen_at bigint NOT NULL,
    -- The last batch of reports that was committed, so that a repeat is known for one.
    batch bigint NOT NULL DEFAULT 0,
    -- Someone else has changed a job that this worker holds.
    disturbed boolean NOT NULL DEFAULT false
);

CREATE TABLE jobledger.blobs (
    digest text COLLATE "C" NOT NULL,
    chunk integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (digest, chunk)
);

CREATE TABLE jobledger.sandboxes (
    owner text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    stored_at bigint NOT NULL,
    assigned boolean NOT NULL DEFAULT false,
    PRIMARY KEY (digest, owner)
);

CREATE TABLE jobledger.live_output (
    job text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    role text NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (job, attempt, role, start)
);

CREATE TABLE jobledger.private_environments (number bigint PRIMARY KEY, data bytea NOT NULL);

-- Locks last until the transaction ends. Lock 1 is for decisions and lock 2 for the append, and
-- whoever needs both takes them in that order.
CREATE FUNCTION jobledger.lock(which integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lock_timeout', '2s', true),
            set_config('idle_in_transaction_session_timeout', '4s', true),
            -- Plans are cached, and one made while a table was small must suit it when large.
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('jit', 'off', true),
            pg_advisory_xact_lock(1785684588, which);
END $$;

-- Append events, and insert the rows of the jobs that they begin. Each of the first four
-- arguments has a line for each event. New jobs come numbered -1, -2, ... and are given the
-- numbers that follow `last_job`. With no `not_before`, states are hex and are stored untouched.
-- The function is volatile, so what it reads after the lock is current.
CREATE FUNCTION jobledger.append(
    streams text, versions text, topics text, states text, not_before bigint,
    new_jobs json, policy_version integer, wake boolean,
    OUT last_position bigint, OUT last_job bigint, OUT clock bigint
) LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    last_time bigint;
    stamp text;
    names text[] := string_to_array(streams, E'\n');
BEGIN
    PERFORM jobledger.lock(2);
    SELECT coalesce(head.notification_id, 0), jobledger.recorded_at(head.state),
           (SELECT coalesce(max(number), 0) FROM jobledger.jobs), jobledger.clock()
      INTO last_position, last_time, last_job, clock
      FROM (SELECT) one LEFT JOIN (
           SELECT notification_id, state FROM jobledger.ledger_events
           ORDER BY notification_id DESC LIMIT 1) head ON true
     WHERE policy_version IS NULL OR NOT EXISTS (
           SELECT FROM jobledger.ledger_events
           WHERE originator_id = 'policy' AND originator_version = policy_version + 1);
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the policy has changed' USING ERRCODE = 'unique_violation';
    END IF;
    stamp := '{"recorded_at":' || greatest(clock, last_time, not_before)
          || ',"actor":' || to_json(session_user::text) || ',';

    INSERT INTO jobledger.ledger_events
    SELECT last_position + n, version::integer,
           CASE WHEN stream ^@ 'job--' THEN 'job-' || last_job + substr(stream, 6)::bigint
                ELSE stream END,
           topic,
           CASE WHEN not_before IS NULL THEN decode(state, 'hex')
                ELSE textsend(stamp) || substr(textsend(state), 2) END
      FROM (SELECT generate_series(1, cardinality(names)) AS n, unnest(names) AS stream,
                   unnest(string_to_array(versions, E'\n')) AS version,
                   unnest(string_to_array(topics, E'\n')) AS topic,
                   unnest(string_to_array(states, E'\n')) AS state) batch;

    IF new_jobs IS NOT NULL THEN
        INSERT INTO jobledger.jobs
        SELECT CASE WHEN number < 0 THEN last_job - number ELSE number END,
               element, version, submitted_at, changed_at, ready_at, shape, started_at, ended_at,
               attempt, exit_code, state, needs, owner, "group", name, site, worker, account,
               project, queue, labels, key, key_index, array_size, sandboxes, unmet, cause,
               message, own_retries, infrastructure_retries, refused
          FROM json_populate_recordset(NULL::jobledger.jobs, new_jobs);
    END IF;

    NOTIFY ledger_events;
    IF wake THEN
        NOTIFY jobledger_work;
    END IF;
END $$;
