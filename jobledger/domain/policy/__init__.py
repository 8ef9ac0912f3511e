"""The Policy aggregate: the ledger's sanity and retry settings."""
