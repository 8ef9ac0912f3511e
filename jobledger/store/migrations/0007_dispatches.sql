-- The `dispatches` projection: a row for each `job.dispatched`.
CREATE TABLE jobledger.dispatches (
    job text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    site text COLLATE "C" NOT NULL,
    native_id text COLLATE "C" NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (job, attempt)
);
CREATE INDEX dispatches_by_native_id ON jobledger.dispatches (site, native_id);
