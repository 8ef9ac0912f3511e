"""Translation between the ledger's port and the world."""
