"""`/v1/…`: the ledger as resources, for curl and other languages."""
