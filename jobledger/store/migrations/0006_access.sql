-- Not history. Revoking a token deletes its row.
CREATE TABLE jobledger.token_hashes (token text COLLATE "C" PRIMARY KEY, hash bytea NOT NULL);

-- Servers share a worker's syncs, and each must know when another has taken one.
ALTER TABLE jobledger.leases ADD renewals bigint NOT NULL DEFAULT 0;

-- An event that a token caused has that identity as its actor, and the database role as `via`.
DROP FUNCTION jobledger.lock_head;
CREATE FUNCTION jobledger.lock_head(
    not_before bigint, policy_version integer, wake boolean, identity text,
    OUT last_position bigint, OUT last_job bigint, OUT clock bigint, OUT stamp bytea
) LANGUAGE plpgsql VOLATILE
SET lock_timeout = '2s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    actor text := coalesce(to_json(identity)::text || ',"via":', '') || to_json(session_user::text);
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
