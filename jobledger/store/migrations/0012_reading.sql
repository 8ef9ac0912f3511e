-- Rows are written as their jobs move, so each stretch of these tables covers a stretch of time.
CREATE INDEX timeline_by_time ON jobledger.timeline
    USING brin (last_position, last_at, (positions[1]), (times[1]))
    WITH (pages_per_range = 32, autosummarize = on);
CREATE INDEX attempts_by_time ON jobledger.attempts USING brin (began_at, counted_until, ended_at)
    WITH (pages_per_range = 32, autosummarize = on);

-- The rows that counts leave out.
CREATE INDEX jobs_uncounted ON jobledger.jobs (state)
    WHERE array_size IS NOT NULL OR source = 'retracted';
