-- Matching skips a whole line of the queue when a limit or a site shuts it.
ALTER TABLE jobledger.jobs ADD line bigint, ADD excused jsonb;
DROP INDEX jobledger.jobs_queue;
CREATE INDEX jobs_queue ON jobledger.jobs
    ((CASE WHEN source IS NULL THEN coalesce(unmet, array_size, 0) ELSE -1 END),
     line, shape, ready_at, number, element) WHERE state = 'waiting';

-- The `consumption` projection: the attempts that ended in each hour, for fair share.
CREATE TABLE jobledger.consumption (
    hour bigint NOT NULL,
    "group" text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL,
    cost numeric NOT NULL,
    width numeric NOT NULL,
    PRIMARY KEY (hour, "group", owner)
) WITH (fillfactor = 50);

-- Not history: quick failures that no success on their node has followed yet.
CREATE TABLE jobledger.suspects (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    site text NOT NULL,
    node text NOT NULL,
    owner text NOT NULL,
    failed_at bigint NOT NULL,
    -- Nor has a success anywhere at the site.
    is_of_site boolean NOT NULL,
    evidence jsonb NOT NULL
);

-- A row here says that the projections have a new form, which only a fold of the log can fill.
CREATE TABLE jobledger.refold (version integer NOT NULL);
INSERT INTO jobledger.refold SELECT 4 FROM jobledger.jobs LIMIT 1;
TRUNCATE jobledger.timeline, jobledger.attempts;
UPDATE jobledger.followed SET position = 0;
