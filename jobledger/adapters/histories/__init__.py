"""Readers that turn other schedulers' logs and listings into records."""
