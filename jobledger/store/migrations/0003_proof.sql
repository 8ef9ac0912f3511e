-- The hashes of the log, a row for each 256 events. Only the last row may hold fewer.
CREATE TABLE jobledger.hashes (
    block bigint PRIMARY KEY,
    -- The first four bytes of each event's leaf hash, which tell where a block was changed.
    marks bytea NOT NULL,
    -- The Merkle root of the block, which tells whether it was.
    root bytea NOT NULL
);
