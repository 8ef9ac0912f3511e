"""Use cases. The engine owns the transaction."""
