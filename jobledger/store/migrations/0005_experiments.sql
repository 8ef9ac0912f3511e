ALTER TABLE jobledger.jobs ADD trial text;

-- In these two projections, `body` is the folded state as JSON, and the rest is copied from it.
CREATE TABLE jobledger.experiments (
    number bigint PRIMARY KEY,
    state text COLLATE "C" NOT NULL,
    body text NOT NULL
);
CREATE INDEX experiments_running ON jobledger.experiments (number) WHERE state = 'running';

CREATE TABLE jobledger.trials (
    experiment bigint NOT NULL,
    number bigint NOT NULL,
    changed_at bigint NOT NULL,
    score double precision,
    state text COLLATE "C" NOT NULL,
    checkpoints jsonb NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (experiment, number)
);
CREATE INDEX trials_open ON jobledger.trials (experiment, state, number)
    WHERE state IN ('active', 'pending');
CREATE INDEX trials_by_score ON jobledger.trials (experiment, score, number)
    WHERE score IS NOT NULL;
