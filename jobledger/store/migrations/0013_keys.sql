ALTER TABLE jobledger.experiments ADD key text COLLATE "C";
CREATE INDEX experiments_by_key ON jobledger.experiments (key) WHERE key IS NOT NULL;

ALTER TABLE jobledger.pipelines ADD key text COLLATE "C";
CREATE INDEX pipelines_by_key ON jobledger.pipelines (key) WHERE key IS NOT NULL;
