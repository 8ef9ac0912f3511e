-- Two records of one end now fill each other's gaps, and a dispatch clears a delay's message.
INSERT INTO jobledger.refold SELECT 14 FROM jobledger.jobs LIMIT 1;
TRUNCATE jobledger.timeline, jobledger.attempts;
UPDATE jobledger.followed SET position = 0;
