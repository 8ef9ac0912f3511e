"""Feeding files of history to the ledger."""
