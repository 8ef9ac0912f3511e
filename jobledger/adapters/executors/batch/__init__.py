"""Executors for batch schedulers: one core, and a dialect for each scheduler."""
