-- For rare values. A job that has no label and does not fail adds no entry to any of these.
CREATE INDEX jobs_by_cause ON jobledger.jobs (cause) WHERE cause IS NOT NULL;
CREATE INDEX jobs_by_label ON jobledger.jobs USING gin (labels)
    WITH (gin_pending_list_limit = 512) WHERE labels IS NOT NULL;
CREATE INDEX jobs_by_time ON jobledger.jobs USING brin (submitted_at) WITH (autosummarize = on);
CREATE INDEX ledger_events_by_type ON jobledger.ledger_events (topic, notification_id)
    WHERE topic NOT IN ('job.submitted', 'job.sanity-passed', 'job.matched', 'job.started',
                        'job.succeeded', 'job.observed', 'job.queued');
