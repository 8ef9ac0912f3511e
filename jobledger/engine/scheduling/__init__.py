"""Matching, limits and quarantines, against the database."""
