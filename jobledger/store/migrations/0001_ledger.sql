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

-- Every envelope begins {"recorded":<16 digits>, so its time is read without parsing it.
CREATE FUNCTION jobledger.recorded_at(state bytea) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN substr(state, 1, 12) = '{"recorded":'::bytea
                THEN encode(substr(state, 13, 16), 'escape')::bigint END;

-- The `jobs` projection: one column for each field of the Job state.
CREATE TABLE jobledger.jobs (
    number bigint NOT NULL,
    element integer NOT NULL,
    version integer NOT NULL,
    submitted_at bigint,
    changed_at bigint NOT NULL,
    ready_at bigint NOT NULL,
    shape bigint NOT NULL,
    started_at bigint,
    ended_at bigint,
    attempt integer NOT NULL,
    exit_code integer,
    state text COLLATE "C" NOT NULL,
    needs jsonb NOT NULL,
    owner text,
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
    native_id text,
    source text,
    PRIMARY KEY (number, element)
) WITH (
    -- Claims step over dead entries of the queue's index until a vacuum removes them.
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 20000
);
CREATE INDEX jobs_queue ON jobledger.jobs
    ((CASE WHEN source IS NULL THEN coalesce(unmet, array_size, 0) ELSE -1 END),
     shape, ready_at, number, element) WHERE state = 'waiting';
CREATE INDEX jobs_by_state ON jobledger.jobs (state, number, element)
    WHERE state <> 'waiting' AND state <> 'succeeded';
CREATE INDEX jobs_open_elements ON jobledger.jobs (number)
    WHERE element >= 0 AND ended_at IS NULL;
CREATE INDEX jobs_open_by_name ON jobledger.jobs USING hash (name)
    WHERE element < 0 AND ended_at IS NULL AND name IS NOT NULL AND source IS NULL;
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
    -- Someone else has changed the policy, a site, or a job that this worker holds.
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
CREATE FUNCTION jobledger.lock(which integer) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '2s' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1785684588, which);
END $$;

-- Take the append lock, and say where the log and the job numbers stand. The function is
-- volatile, so what it reads after the lock is current, whenever the calling statement began.
CREATE FUNCTION jobledger.lock_head(
    not_before bigint, policy_version integer, wake boolean,
    OUT last_position bigint, OUT last_job bigint, OUT clock bigint, OUT stamp bytea
) LANGUAGE plpgsql VOLATILE
SET lock_timeout = '2s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    actor text := to_json(session_user::text);
    last_time bigint;
    is_stale boolean;
    nothing text := pg_notify('ledger_events', '');
BEGIN
    IF wake THEN
        nothing := pg_notify('jobledger_work', '');
    END IF;
    nothing := pg_advisory_xact_lock(1785684588, 2);
    SELECT notification_id, jobledger.recorded_at(state),
           (SELECT number FROM jobledger.jobs ORDER BY number DESC LIMIT 1),
           EXISTS (SELECT FROM jobledger.ledger_events
                   WHERE originator_id = 'policy' AND originator_version = policy_version + 1)
      INTO last_position, last_time, last_job, is_stale
      FROM jobledger.ledger_events ORDER BY notification_id DESC LIMIT 1;
    IF is_stale THEN
        RAISE EXCEPTION 'the policy has changed' USING ERRCODE = 'unique_violation';
    END IF;
    last_position := coalesce(last_position, 0);
    last_job := coalesce(last_job, 0);
    clock := jobledger.clock();
    stamp := textsend('{"recorded":' || greatest(clock, last_time, not_before)::text
                      || ',"actor":' || actor || ',');
END $$;
