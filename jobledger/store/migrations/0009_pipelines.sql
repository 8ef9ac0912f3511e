ALTER TABLE jobledger.jobs ADD step text;

-- In these projections, `body` is the folded state as JSON, and the rest is copied from it.
CREATE TABLE jobledger.pipelines (
    number bigint PRIMARY KEY,
    state text COLLATE "C" NOT NULL,
    body text NOT NULL
);
CREATE INDEX pipelines_running ON jobledger.pipelines (number) WHERE state = 'running';

CREATE TABLE jobledger.steps (
    pipeline bigint NOT NULL,
    number bigint NOT NULL,
    ended_at bigint,
    state text COLLATE "C" NOT NULL,
    turn text COLLATE "C",
    cache_key text COLLATE "C",
    body text NOT NULL,
    PRIMARY KEY (pipeline, number)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE INDEX steps_by_turn ON jobledger.steps (turn, pipeline, number) WHERE turn IS NOT NULL;
CREATE INDEX steps_by_cache_key ON jobledger.steps (cache_key, ended_at) WHERE cache_key IS NOT NULL;

CREATE TABLE jobledger.models (
    number bigint PRIMARY KEY,
    edition bigint NOT NULL,
    family text NOT NULL,
    body text NOT NULL
);
CREATE INDEX models_by_family ON jobledger.models (family, edition);
