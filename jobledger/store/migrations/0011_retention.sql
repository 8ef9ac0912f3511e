-- On a file's first chunk: when somebody last said that an event would soon name it.
ALTER TABLE jobledger.blobs ADD wanted_at bigint;

-- Who needs each stored file. It follows the log, and only once somebody cleans.
CREATE TABLE jobledger.file_uses (
    kind text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    element integer NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (kind, number, element, name)
);
CREATE INDEX file_uses_by_name ON jobledger.file_uses (name);

-- One row: how far `file_uses` has followed, and when a worker may next begin to clean.
CREATE TABLE jobledger.cleaning (position bigint NOT NULL, due_at bigint NOT NULL);
INSERT INTO jobledger.cleaning VALUES (0, 0);
