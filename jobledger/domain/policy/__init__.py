"""The Policy aggregate: the ledger's settings and limits."""
